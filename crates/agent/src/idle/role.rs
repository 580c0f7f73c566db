//! What a descriptor is to the program.

use slowcall_protocol::numbered;

numbered! {
    /// It decides whether a wait on the descriptor can be an idle one.
    Role {
        /// Nobody has asked yet.
        Unknown,
        /// Reading it is work.
        File,
        /// A pipe, an eventfd or the like.
        Channel,
        /// A pipe or a terminal on standard input. A filter that waits there is neither idle nor at work.
        Input,
        /// A socket that may be either end of its connection.
        Socket,
        /// A socket on which the program asks, and another answers.
        Upstream,
        /// A socket on which requests or connections arrive.
        Client,
        /// An epoll set that holds such a socket.
        ServingSet,
    }
}

/// The role of a connected Internet socket, by its ports.
///
/// Linux gives `connect` even ports from 32768 up, and `bind` odd ones. Taking a client for an upstream would count
/// idle time as work, so that needs the better evidence.
pub fn by_ports(local: u16, peer: u16) -> Role {
    let is_automatic = |port: u16| port >= 32768 && port.is_multiple_of(2);
    match (is_automatic(local), is_automatic(peer)) {
        (true, false) => Role::Upstream,
        (false, true) => Role::Client,
        (false, false) if local < peer && (local < 1024 || peer >= 32768) => Role::Client,
        _ => Role::Socket,
    }
}

/// The role of a connected Unix socket. An accepted one has its listener's name.
pub fn by_names(is_named: bool, is_peer_named: bool) -> Role {
    match (is_named, is_peer_named) {
        (true, false) => Role::Client,
        (false, true) => Role::Upstream,
        _ => Role::Socket,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_with_the_chosen_port_serves() {
        assert_eq!(by_ports(6379, 40002), Role::Client);
        assert_eq!(by_ports(40001, 40002), Role::Client);
        assert_eq!(by_ports(443, 2001), Role::Client);
        assert_eq!(by_ports(40002, 5432), Role::Upstream);
    }

    #[test]
    fn a_client_behind_a_router_is_not_taken_for_an_upstream() {
        assert_eq!(by_ports(50051, 20001), Role::Socket);
    }
}
