//! The scenarios of Frida's Interceptor. The target logs `|`, and a listener one character each way.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use slowcall::hooks::{Entry, Error, Interceptor, Listener, Return};

use crate::alone;

thread_local!(static LOG: RefCell<String> = RefCell::new(String::with_capacity(1000)));

pub fn log(character: char) {
    LOG.with_borrow_mut(|log| log.push(character));
}

pub fn logged(run: impl FnOnce()) -> String {
    LOG.with_borrow_mut(String::clear);
    run();
    // Without allocating, which some tests would log.
    let text = LOG.with_borrow(|log| std::array::from_fn::<_, 32, _>(|index| log.chars().nth(index)));
    text.into_iter().flatten().collect()
}

#[inline(never)]
pub extern "C" fn target() {
    log('|');
}
const TARGET: *const () = target as _;

/// A listener of two closures, with a word of data.
pub struct Closures<E, L>(E, L);

pub fn listener<E: Fn(&mut Entry, &mut usize), L: Fn(&mut Return, &mut usize)>(
    enter: E,
    leave: L,
) -> Arc<Closures<E, L>> {
    Arc::new(Closures(enter, leave))
}

impl<E, L> Listener for Closures<E, L>
where
    E: Fn(&mut Entry, &mut usize) + Send + Sync + 'static,
    L: Fn(&mut Return, &mut usize) + Send + Sync + 'static,
{
    type Data = usize;

    fn on_enter(&self, call: &mut Entry, data: &mut usize) {
        self.0(call, data);
    }

    fn on_leave(&self, call: &mut Return, data: &mut usize) {
        self.1(call, data);
    }
}

pub fn logging(enter: char, leave: char) -> Arc<impl Listener> {
    listener(move |_, _| log(enter), move |_, _| log(leave))
}

#[test]
fn listeners_run_in_the_order_of_attaching() {
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let [first, second, third] = [('a', 'b'), ('c', 'd'), ('e', 'f')].map(|(enter, leave)| logging(enter, leave));
    interceptor.attach(TARGET, &first).unwrap();
    assert_eq!(logged(|| target()), "a|b");
    let outcomes = interceptor
        .batch()
        .attach(TARGET, &second)
        .attach(TARGET, &first)
        .attach(0, &third)
        .attach(TARGET, &third)
        .apply();
    assert!(matches!(
        outcomes.unwrap()[..],
        [Ok(()), Err(Error::AlreadyAttached(_)), Err(Error::CannotHook { .. }), Ok(())]
    ));
    assert_eq!(logged(|| target()), "ace|bdf");
    interceptor.detach(&first);
    assert_eq!((logged(|| target()), Arc::strong_count(&first)), ("ce|df".into(), 1));
    drop(interceptor);
    assert_eq!(logged(|| target()), "|");
}

#[test]
fn recursion_is_seen_and_callbacks_do_not_reenter() {
    #[inline(never)]
    extern "C" fn count_down(n: u8) {
        if n > 0 {
            count_down(n - 1);
        }
        log((b'0' + n).into());
    }
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    interceptor.attach(count_down as *const (), &logging('>', '<')).unwrap();
    assert_eq!(logged(|| count_down(4)), ">>>>>0<1<2<3<4<");
    interceptor.attach(TARGET, &listener(|_, _| target(), |_, _| target())).unwrap();
    assert_eq!(logged(|| target()), "|||");
}

#[test]
fn the_allocator_can_be_hooked_while_threads_come_and_go() {
    static FREES: AtomicUsize = AtomicUsize::new(0);
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    log(' ');
    let only_here = interceptor.ignore_other_threads();
    interceptor.attach("malloc@libc", &logging('>', '<')).unwrap();
    interceptor.attach("free@libc", &logging('a', 'b')).unwrap();
    interceptor.attach("pthread_key_create@libc", &logging('k', 'K')).unwrap();
    let run = || unsafe { (libc::free(black_box(libc::malloc(1))), libc::pthread_key_create(&mut 0, None)).0 };
    assert_eq!(logged(run), "><abkK");
    drop((interceptor, only_here));
    let interceptor = Interceptor::new().unwrap();
    interceptor.attach("free@libc", &listener(|_, _| (), |_, _| _ = FREES.fetch_add(1, Ordering::Relaxed))).unwrap();
    (0..100).for_each(|_| std::thread::spawn(|| log('x')).join().unwrap());
    assert!(FREES.load(Ordering::Relaxed) >= 100);
}

#[test]
fn values_can_be_read_and_changed_and_data_belongs_to_one_call() {
    #[inline(never)]
    extern "C" fn sum(n: usize, _: u8, _: u8, _: u8, _: u8, _: u8, seventh: usize) -> usize {
        let errno = unsafe { libc::__errno_location().replace(5) } as usize;
        n + seventh + errno + if n == 0x1234_9877 { sum(0, 0, 0, 0, 0, 0, 0) } else { 0 }
    }
    static SEEN: Mutex<Vec<[usize; 4]>> = Mutex::new(Vec::new());
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let changer = listener(
        |call, data| unsafe {
            *data = call.argument(0);
            call.set_argument(0, *data + 1);
            *call.stack_argument(0) += 10;
            call.set_errno(100);
            libc::close(-1);
        },
        |call, data| unsafe {
            assert_eq!(call.function(), sum as *const () as usize);
            SEEN.lock().unwrap().push([*data, call.value(), call.depth(), call.errno() as usize]);
            call.set_value(call.value() + 1000);
            libc::close(-1);
        },
    );
    interceptor.attach(sum as *const (), &changer).unwrap();
    let result = sum(0x1234_9876, 0, 0, 0, 0, 0, 0);
    assert_eq!((result, unsafe { *libc::__errno_location() }), (0x1234_9876 + 2222, 5));
    assert_eq!(*SEEN.lock().unwrap(), [[0, 111, 1, 5], [0x1234_9876, 0x1234_9876 + 1222, 0, 5]]);
}

#[test]
fn threads_can_be_ignored() {
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let (here, elsewhere) = (|| logged(|| target()), || std::thread::spawn(|| logged(|| target())).join().unwrap());
    interceptor.attach(TARGET, &logging('>', '<')).unwrap();
    let (once, twice) = (interceptor.ignore_current_thread(), interceptor.ignore_current_thread());
    drop(twice);
    assert_eq!([here(), elsewhere()], ["|", ">|<"]);
    drop(once);
    let others = interceptor.ignore_other_threads();
    assert_eq!([here(), elsewhere()], [">|<", "|"]);
    drop(others);
    assert_eq!(elsewhere(), ">|<");
}

#[test]
fn a_replacement_reaches_the_original_both_ways() {
    extern "C" fn replacement() {
        log('/');
        target();
        log('\\');
    }
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    unsafe { interceptor.replace(TARGET, replacement as _) }.unwrap();
    assert!(matches!(unsafe { interceptor.replace(TARGET, replacement as _) }, Err(Error::AlreadyReplaced(_))));
    assert_eq!(logged(|| target()), "/|\\");
    interceptor.attach(TARGET, &logging('>', '<')).unwrap();
    assert_eq!(logged(|| target()), ">/|\\<");
    let original = unsafe { std::mem::transmute::<*const (), extern "C" fn()>(interceptor.original(TARGET).unwrap()) };
    assert_eq!(logged(|| original()), "|");
    interceptor.revert(TARGET).unwrap();
    assert_eq!(logged(|| target()), ">|<");
}

#[test]
fn malloc_and_free_can_be_replaced_together() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    const MARK: usize = 0x4242_4242;
    extern "C" fn malloc(size: usize) -> *mut libc::c_void {
        if size == MARK { (CALLS.fetch_add(1, Ordering::Relaxed), MARK as _).1 } else { unsafe { libc::malloc(size) } }
    }
    extern "C" fn free(block: *mut libc::c_void) {
        if block as usize == MARK { _ = CALLS.fetch_add(10, Ordering::Relaxed) } else { unsafe { libc::free(block) } }
    }
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let batch = unsafe { interceptor.batch().replace("malloc@libc", malloc as _).replace("free@libc", free as _) };
    assert!(batch.apply().unwrap().iter().all(Result::is_ok));
    let run = || unsafe { libc::free(black_box(libc::malloc(MARK))) };
    run();
    drop(interceptor);
    run();
    assert_eq!(CALLS.load(Ordering::Relaxed), 11);
}

#[test]
fn a_panicking_listener_is_counted_and_one_can_detach_mid_call() {
    #[inline(never)]
    extern "C" fn around(work: &mut &mut dyn FnMut()) {
        work();
    }
    let (_alone, interceptor, leaving) = (alone(), Interceptor::new().unwrap(), logging('>', '<'));
    interceptor.attach(TARGET, &listener(|_, _| (), |_, _| panic!("listener"))).unwrap();
    interceptor.attach(around as *const (), &leaving).unwrap();
    let mut work: &mut dyn FnMut() = &mut || (interceptor.detach(&leaving), target()).1;
    assert_eq!(logged(|| around(&mut work)), ">|");
    assert_eq!(interceptor.faults(), 1);
}

/// Counts the returns that find what their own thread left at the entry.
#[derive(Default)]
struct OwnData(AtomicUsize);

impl Listener for OwnData {
    type Data = i32;

    fn on_enter(&self, _: &mut Entry, tid: &mut i32) {
        *tid = unsafe { libc::gettid() };
    }

    fn on_leave(&self, _: &mut Return, tid: &mut i32) {
        self.0.fetch_add(usize::from(*tid == unsafe { libc::gettid() }), Ordering::Relaxed);
    }
}

#[inline(never)]
extern "C" fn wait_for_all(barrier: &std::sync::Barrier) {
    black_box(barrier.wait());
}

#[test]
fn hundreds_of_threads_can_be_in_listened_calls_at_once() {
    const THREADS: usize = 300;
    let _alone = alone();
    let interceptor = Interceptor::new().unwrap();
    let listener = Arc::new(OwnData::default());
    interceptor.attach(wait_for_all as *const (), &listener).unwrap();
    let barrier = std::sync::Barrier::new(THREADS);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| wait_for_all(&barrier));
        }
    });
    assert_eq!(listener.0.load(Ordering::Relaxed), THREADS);
}

#[test]
fn listeners_need_no_recording() {
    let _alone = alone();
    let interceptor = Interceptor::new().unwrap();
    interceptor.attach(TARGET, &Arc::new(OwnData::default())).unwrap();
    assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("slowcall-recording"));
}

#[test]
fn each_listener_gets_its_own_data_back_in_nested_calls() {
    #[inline(never)]
    extern "C" fn descend(levels: usize) -> usize {
        if levels > 0 { black_box(black_box(descend as extern "C" fn(usize) -> usize)(levels - 1)) + 1 } else { 0 }
    }
    static MATCHES: AtomicUsize = AtomicUsize::new(0);
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    for offset in [100, 200] {
        let enter = move |call: &mut Entry, data: &mut usize| *data = offset + call.argument(0);
        let leave = move |call: &mut Return, data: &mut usize| {
            let is_right = *data == offset + call.value() && call.depth() == 9 - call.value();
            MATCHES.fetch_add(is_right.into(), Ordering::Relaxed);
        };
        interceptor.attach(descend as *const (), &listener(enter, leave)).unwrap();
    }
    // A thread that has just patched code takes no short way through the agent.
    std::thread::spawn(|| descend(black_box(9))).join().unwrap();
    assert_eq!(MATCHES.load(Ordering::Relaxed), 2 * 10);
}
