//! Tells the tests which CPU features this machine lacks, since a test can be marked as ignored only at compile time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(host_lacks, values(\"avx2\", \"avx512bw\"))");
    #[cfg(target_arch = "x86_64")]
    {
        if !is_x86_feature_detected!("avx2") {
            println!("cargo::rustc-cfg=host_lacks=\"avx2\"");
        }
        if !is_x86_feature_detected!("avx512bw") {
            println!("cargo::rustc-cfg=host_lacks=\"avx512bw\"");
        }
    }
}
