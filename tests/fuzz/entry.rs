// What libFuzzer calls. Only the build of `scripts/fuzz` includes this file.

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerTestOneInput(start: *const u8, length: usize) -> i32 {
    // SAFETY: libFuzzer passes an allocation of `length` bytes, which outlives the call.
    let input = unsafe { std::slice::from_raw_parts(start, length) };
    match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("verdict") => diagnosis::tests::properties::of_any_verdict(input),
        Ok("log") => diagnosis::tests::properties::of_any_log(input),
        Ok("configuration") => config::tests::properties::of_any_file(input),
        Ok("events") => repair::agent::tests::properties::of_any_output(input),
        other => panic!("FUZZ_TARGET names no target: {other:?}"),
    }
    0
}
