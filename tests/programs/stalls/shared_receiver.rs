// A pool whose workers share one receiver, so that all but one of them idle on a mutex.
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, sleep};
use std::time::Duration;

fn work(number: u32) {
    if number == 150 {
        sleep(Duration::from_millis(80)); // slow
    }
}

fn main() {
    let (jobs, queue) = mpsc::channel::<u32>();
    let queue = Arc::new(Mutex::new(queue));
    let workers = [(); 4].map(|()| {
        let queue = Arc::clone(&queue);
        thread::spawn(move || {
            loop {
                let Ok(number) = queue.lock().unwrap().recv() else { break };
                work(number);
            }
        })
    });
    for number in 0..300 {
        sleep(Duration::from_millis(if number % 100 == 0 { 400 } else { 1 }));
        jobs.send(number).unwrap();
    }
    drop(jobs);
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}
