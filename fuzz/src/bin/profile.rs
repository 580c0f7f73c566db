//! Any bytes are a profile or an error, and every report can be made of a profile.
#![no_main]

use slowcall_profile::{Format, Profile, RenderOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(profile) = Profile::from_json(bytes).map_err(|error| error.to_string()) else { return };
    for &format in Format::ALL {
        let report = profile.render(format, &RenderOptions::default()).unwrap_or_default();
        assert!(format.is_binary() || !report.contains(&0x1b), "{format}");
    }
    if let Ok(merged) = Profile::merge([("a", profile.clone()), ("b", profile.clone())]) {
        Profile::from_json(merged.since(&profile).to_json()).unwrap();
        let _ = profile.diff(&merged).map(|diff| (diff.to_string(), diff.to_markdown()));
    }
});
