//! Recognises the first line of an HTTP/1 request.

/// No more of a message is looked at.
pub const LONGEST_HEAD: usize = 8192;
const LONGEST_METHOD: usize = 16;

/// The parts of a request line that may be recorded.
#[derive(Debug, PartialEq, Eq)]
pub struct RequestLine<'a> {
    /// The method, a space and the path.
    pub text: &'a [u8],
    /// Another request follows in the same bytes, so the work on them may be either's.
    pub is_pipelined: bool,
}

/// The request line at the start of `bytes`, if all of it is there.
pub fn parse(bytes: &[u8]) -> Option<RequestLine<'_>> {
    let method_len = bytes.iter().take(LONGEST_METHOD).position(|byte| !byte.is_ascii_uppercase())?;
    let (method, rest) = bytes.split_at_checked(method_len).filter(|_| method_len >= 3)?;
    // The other forms of a target are for proxies, and may hold a password.
    let target = rest.strip_prefix(b" ").filter(|target| target.starts_with(b"/"))?;
    let (target, rest) = target.split_at_checked(target.iter().position(|&byte| byte <= b' ' || byte == 0x7f)?)?;
    let [b'0' | b'1', b'\r' | b'\n', ..] = rest.strip_prefix(b" HTTP/1.")? else { return None };
    let path_len = target.iter().position(|byte| matches!(byte, b'?' | b'#')).unwrap_or(target.len());
    let has_no_body = matches!(method, b"GET" | b"HEAD");
    let head_len = || rest.array_windows().position(|end| end == b"\r\n\r\n").map(|blank| blank + 4);
    Some(RequestLine {
        text: bytes.get(..method_len + 1 + path_len)?,
        is_pipelined: has_no_body && head_len().is_some_and(|len| len < rest.len()),
    })
}

/// Whether these are the first bytes of a response.
pub fn is_response(bytes: &[u8]) -> bool {
    bytes.starts_with(b"HTTP/1.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(bytes: &[u8]) -> Option<&str> {
        parse(bytes).map(|line| str::from_utf8(line.text).unwrap())
    }

    #[test]
    fn the_query_and_the_headers_are_left_out() {
        assert_eq!(text(b"GET /orders/7?token=secret HTTP/1.1\r\nCookie: a\r\n\r\n"), Some("GET /orders/7"));
        assert_eq!(text(b"DELETE / HTTP/1.0\n\n"), Some("DELETE /"));
    }

    #[test]
    fn a_line_that_is_cut_anywhere_is_none() {
        let line = b"POST /orders HTTP/1.1\r";
        assert!((0..line.len()).all(|len| parse(&line[..len]).is_none()));
        assert!(parse(line).is_some());
    }

    #[test]
    fn other_protocols_are_none() {
        for bytes in
            [&b"GET key\r\n"[..], b"\x16\x03\x01\x02\x00", b"PRI * HTTP/2.0\r\n", b"GET /a\x1b[2J HTTP/1.1\r\n"]
        {
            assert_eq!(text(bytes), None);
        }
    }

    #[test]
    fn a_target_that_may_hold_a_password_is_none() {
        assert_eq!(text(b"GET http://user:secret@host/ HTTP/1.1\r\n"), None);
    }

    #[test]
    fn a_second_request_is_noticed() {
        assert!(parse(b"GET /a HTTP/1.1\r\n\r\nGET /b HTTP/1.1\r\n\r\n").unwrap().is_pipelined);
        assert!(!parse(b"GET /a HTTP/1.1\r\nHost: b\r\n\r\n").unwrap().is_pipelined);
    }
}
