//! Which functions of a process are to be hooked, and why.

use std::sync::Arc;

use slowcall_profile::Role;
use slowcall_symbols::{Function, Module, Pattern};

use crate::probes::{self, Found};
use crate::{Custom, Requirement, SamplerChoice, Spec, Use};

/// The C library's blocking calls.
const WAITS: &str = "\
    pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock pthread_rwlock_rdlock pthread_rwlock_wrlock \
    pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock pthread_cond_wait pthread_cond_timedwait \
    pthread_cond_clockwait pthread_barrier_wait pthread_join sem_wait sem_timedwait sem_clockwait semop semtimedop \
    flock lockf fcntl syscall \
    read write pread pwrite readv writev preadv pwritev open openat close fsync fdatasync msync sync_file_range \
    sendfile splice ftruncate fallocate posix_fallocate rename unlink \
    accept accept4 connect recv recvfrom recvmsg recvmmsg send sendto sendmsg sendmmsg getaddrinfo \
    poll ppoll select pselect epoll_wait epoll_pwait \
    sleep usleep nanosleep clock_nanosleep sched_yield pause sigsuspend sigtimedwait wait4 waitid";

/// A function to time.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub function: Arc<Function>,
    pub role: Role,
    /// How many indirect calls in it `--depth` could not follow.
    pub unfollowed_calls: u64,
    /// What to do with it, where the spec's rules don't apply.
    pub custom: Option<Use>,
}

impl Target {
    pub fn custom(&self) -> Option<&Custom> {
        if let Some(Use::Time(custom)) = &self.custom { Some(custom) } else { None }
    }
}

/// What a spec wants of one file, in any process.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    pub targets: Vec<Target>,
    /// Functions whose calls a sampler counts, each with the index of that sampler's rule.
    pub counted: Vec<(usize, Function)>,
    pub probes: Vec<Found>,
    pub allocators: Vec<Found>,
    pub remappers: Vec<Found>,
    /// Why none of its functions is hooked, if a requirement forbids it.
    pub refusal: Option<String>,
}

impl Spec {
    /// Why a module must be left alone, if it fails a requirement.
    pub fn refusal_of(&self, module: &Module) -> Option<String> {
        let is_failed = |requirement: &&Requirement| {
            !module.select(std::slice::from_ref(&requirement.function), &[]).is_empty()
                && !requirement.any_text.iter().any(|text| module.holds_text(text))
        };
        let failed = self.requirements.iter().find(is_failed)?;
        Some(format!("{} is a version that these settings don't know: {}", module.name(), failed.message))
    }
}

impl Selection {
    pub fn new(spec: &Spec, module: &Module) -> Self {
        let mut selection =
            Self { probes: probes::always_needed(module), remappers: probes::remappers(module), ..Self::default() };
        selection.refusal = spec.refusal_of(module);
        if selection.refusal.is_some() {
            return selection;
        }
        selection.add(module.select(&spec.idle, &[]), Role::Idle);
        selection.add(module.select(&spec.functions, &spec.skip), Role::Chosen);
        if spec.waits && module.soname().is_some_and(|name| ["libc.so.6", "libpthread.so.0"].contains(&name)) {
            let patterns: Vec<Pattern> = WAITS.split(' ').filter_map(|name| format!("::{name}").parse().ok()).collect();
            selection.add(module.select(&patterns, &spec.skip), Role::Wait);
        }
        for (index, rule) in spec.samplers.iter().enumerate() {
            match &rule.value {
                SamplerChoice::Calls(patterns) => {
                    selection
                        .counted
                        .extend(module.select(patterns, &[]).into_iter().map(|function| (index, function)));
                }
                SamplerChoice::Mallocs | SamplerChoice::MallocBytes => {
                    selection.allocators = probes::allocators(module)
                }
                _ => {}
            }
        }
        selection
    }

    fn add(&mut self, functions: Vec<Function>, role: Role) {
        self.targets.extend(functions.into_iter().map(|function| Target {
            function: Arc::new(function),
            role,
            unfollowed_calls: 0,
            custom: None,
        }));
    }
}
