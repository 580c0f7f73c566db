use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use slowcall_profile::{Profile, check_writable, write_whole};
use tempfile::tempdir;

use crate::fixtures::sample;

/// Tells a copy of this test program where to write.
const CHILD_PATH: &str = "SLOWCALL_TEST_WRITE_TO";

fn names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Runs one test again in a process of its own, after some shell commands.
fn rerun(test: &str, prelude: &str, path: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"{prelude} exec "$0" --exact {test}"#)]);
    command.arg(std::env::current_exe().unwrap()).env(CHILD_PATH, path);
    command
}

#[test]
fn a_saved_profile_is_private_and_replaces_the_old_one() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("slowcall.json");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    sample().save(&path).unwrap();
    assert_eq!(Profile::load(&path).unwrap(), sample());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(names(directory.path()), ["slowcall.json"]);
}

#[test]
fn a_write_that_fails_halfway_leaves_the_old_file() {
    if let Some(path) = std::env::var_os(CHILD_PATH) {
        return assert_eq!(write_whole(path, [b'x'; 100_000]).unwrap_err().kind(), ErrorKind::FileTooLarge);
    }
    let directory = tempdir().unwrap();
    let path = directory.path().join("out");
    fs::write(&path, "old").unwrap();
    let test = "save::a_write_that_fails_halfway_leaves_the_old_file";
    let output = rerun(test, "trap '' XFSZ; ulimit -f 8;", &path).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(names(directory.path()), ["out"]);
}

#[test]
fn redirected_standard_output_keeps_what_comes_before_and_after() {
    if let Some(path) = std::env::var_os(CHILD_PATH) {
        check_writable(&path).unwrap();
        return write_whole(path, "<profile>").unwrap();
    }
    let directory = tempdir().unwrap();
    let log = directory.path().join("log");
    let test = "save::redirected_standard_output_keeps_what_comes_before_and_after";
    rerun(test, "echo before;", Path::new("/dev/stdout")).stdout(File::create(&log).unwrap()).status().unwrap();
    let log = fs::read_to_string(log).unwrap();
    let (before, after) = log.split_once("<profile>").unwrap();
    assert!(before.starts_with("before\n") && after.contains("1 passed"), "{log}");
}

#[test]
fn the_file_behind_a_descriptor_is_appended_to() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(b"before ").unwrap();
    write_whole(format!("/dev/fd/{}", file.as_raw_fd()), "after").unwrap();
    assert_eq!(fs::read_to_string(file.path()).unwrap(), "before after");
}

#[test]
fn checking_changes_nothing() {
    let directory = tempdir().unwrap();
    let old = directory.path().join("old");
    fs::write(&old, "old").unwrap();
    for name in ["old", "new", &"n".repeat(255)] {
        check_writable(directory.path().join(name)).unwrap();
    }
    assert_eq!(names(directory.path()), ["old"]);
    assert_eq!(fs::read_to_string(old).unwrap(), "old");
}

#[test]
fn links_are_followed_and_kept_even_when_they_dangle() {
    let directory = tempdir().unwrap();
    let [link, middle, target] = ["link", "runs/latest", "runs/1.json"].map(|name| directory.path().join(name));
    fs::create_dir(directory.path().join("runs")).unwrap();
    symlink("runs/latest", &link).unwrap();
    symlink("1.json", &middle).unwrap();
    check_writable(&link).unwrap();
    assert!(!target.exists());
    for contents in ["first", "second"] {
        write_whole(&link, contents).unwrap();
        assert_eq!(fs::read_to_string(&target).unwrap(), contents);
    }
    assert!(link.is_symlink() && middle.is_symlink());
}

#[test]
fn a_pipe_is_checked_without_a_reader_and_then_written_to() {
    let directory = tempdir().unwrap();
    let pipe = directory.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    check_writable(&pipe).unwrap();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| Profile::load(&pipe).unwrap());
        sample().save(&pipe).unwrap();
        assert_eq!(reader.join().unwrap(), sample());
    });
    assert!(pipe.metadata().unwrap().file_type().is_fifo());
}

#[test]
fn the_null_device_stays_a_device() {
    check_writable("/dev/null").unwrap();
    sample().save("/dev/null").unwrap();
    assert!(fs::metadata("/dev/null").unwrap().file_type().is_char_device());
}

#[test]
fn checking_and_writing_refuse_the_same_paths() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("file"), "").unwrap();
    symlink("loop", directory.path().join("loop")).unwrap();
    let cases = [
        (".", "it is a directory"),
        ("new/", "it is a directory"),
        ("missing/out", "its directory does not exist"),
        ("file/out", "Not a directory"),
        ("loop", "symbolic links"),
        (&"n".repeat(256), "too long"),
    ];
    let cases = cases.map(|(name, expected)| (directory.path().join(name), expected));
    for (path, expected) in cases.into_iter().chain([("".into(), "empty name")]) {
        let message = check_writable(&path).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert_eq!(write_whole(&path, "new").unwrap_err().to_string(), message);
    }
    assert_eq!(names(directory.path()), ["file", "loop"]);
}

#[test]
fn a_read_only_file_is_replaced_only_by_a_user_who_may_write_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::set_permissions(file.path(), Permissions::from_mode(0o400)).unwrap();
    let privileged = File::options().write(true).open(file.path()).is_ok();
    assert_eq!(check_writable(file.path()).is_ok(), privileged);
    assert_eq!(write_whole(file.path(), "new").is_ok(), privileged);
    assert_eq!(fs::read_to_string(file.path()).unwrap(), if privileged { "new" } else { "" });
}
