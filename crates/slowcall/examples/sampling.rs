//! Frames of 40 and 10 ms are sampled about four to one. The output is ready for a flame graph tool.

use std::thread::sleep;
use std::time::Duration;

fn main() -> std::io::Result<()> {
    let frames = slowcall::FrameProfiler::builder().sampling_only(true).build();
    frames.start_sampling(Duration::from_millis(1))?;
    for _ in 0..10 {
        let _round = frames.frame("round");
        for (name, milliseconds) in [("heavy", 40), ("light", 10)] {
            let _frame = frames.frame(name);
            sleep(Duration::from_millis(milliseconds));
        }
    }
    frames.stop_sampling();
    print!("{}", frames.folded());
    Ok(())
}
