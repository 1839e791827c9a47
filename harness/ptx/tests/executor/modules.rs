//! Variables, calls, scopes and inline chains.

use samplegate_ptx::{Card, Device, Error, FaultKind, Launch, Module, Options, Report};

use crate::support::{HEADER, Test, words};

pub const MODULE: &str = r#"
.file 1 "dir\\caf\303\251.cu"
.file 2 "/include/cub/scan.cuh", 0, 0
.extern .func __assertfail(.param .b64 message);
.extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 values);
.extern .shared .align 16 .b8 dynamic[];
.const .align 4 .b8 table[12] = {1, 0, 0, 0, 2};
.global .align 8 .u64 second = generic(table)+4;
.visible .global .u32 launches;

.func (.param .b32 result) twice(.param .b32 x) {
    .reg .b32 %r<2>; .reg .pred %p;
    .loc 2 7 1
    ld.param.u32 %r0, [x]; add.u32 %r1, %r0, %r0; st.param.u32 [result], %r1;
    setp.lt.u32 %p, %r0, 3; @%p ret;
    st.param.u32 [result], 0;
    ret;
}

.entry variables(.param .u64 out) {
    .reg .b32 %r<3>; .reg .b64 %d<2>;
    atom.global.add.u32 %r0, [launches], 100;
    ld.global.u64 %d0, [second]; ld.u32 %r1, [%d0]; ld.const.u32 %r2, [table+8]; /* a } in a comment */
    add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2;
    st.shared.u32 [dynamic+4], %r0; ld.shared.u32 %r0, [dynamic+4];
    ld.param.u64 %d1, [out]; st.global.u32 [%d1], %r0;
}

.entry calls(.param .u64 out) {
    .reg .b32 %r<2>; .reg .b64 %d; .reg .pred %p;
    .loc 1 20 5
    mov.u32 %r0, %tid.x;
    { .param .b32 a; .param .b32 b; st.param.u32 [a], %r0; call.uni (b), twice, (a); ld.param.u32 %r1, [b]; }
    { .param .b64 a; .param .b32 b; st.param.u64 [a], 0; call.uni (b), vprintf, (a, a); }
    .loc 1 21 5
    .loc 2 30 1, function_name $L__info_string0, inlined_at 1 21 5
    .loc 2 40 1, function_name $L__info_string0+4, inlined_at 2 30 1
    ld.param.u64 %d, [out]; mad.wide.u32 %d, %r0, 4, %d; st.global.u32 [%d], %r1;
    setp.eq.u32 %p, %r0, 4;
    { .param .b64 a; @%p call.uni __assertfail, (a); }
}

.func forever() { call.uni forever; }
.entry recursive() { call.uni forever; }
.section .debug_str { $L__info_string0: .b8 0 // }
}
"#;

fn module() -> Module {
    Module::parse(format!("{HEADER}{MODULE}")).unwrap()
}

fn launch(device: &mut Device, module: &Module, name: &str, threads: u32) -> (Report, Vec<u32>) {
    let out = device.memory.allocate(4 * threads as usize);
    let launch =
        Launch { dynamic_shared: 8, ..Launch::new([1; 3], [threads, 1, 1]) }.param(out.to_le_bytes());
    let report = device.launch(&module.kernel(name).unwrap(), &launch, &Options::default()).unwrap();
    assert_eq!(report.hazards, []);
    (report, words(device, out, threads as usize))
}

#[test]
fn variables_are_initialised_once_for_each_module_and_device() {
    let (mut device, first) = (Device::new(Card::default()), module());
    let outputs = [&first, &first, &module()].map(|module| launch(&mut device, module, "variables", 1).1[0]);
    assert_eq!(outputs, [2, 102, 2]);
}

#[test]
fn functions_return_to_their_callers_and_assertions_fault() {
    let mut device = Device::new(Card::default());
    let (report, out) = launch(&mut device, &module(), "calls", 4);
    assert_eq!((report.fault, out), (None, vec![0, 2, 4, 0]));
    assert_eq!(launch(&mut device, &module(), "calls", 5).0.fault.unwrap().kind, FaultKind::Assertion);
}

#[test]
fn a_location_keeps_its_whole_inline_chain() {
    let kernel = module().kernel("calls").unwrap();
    assert_eq!(
        kernel.lines().iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            r"dir\café.cu:20",
            r"/include/cub/scan.cuh:7, from dir\café.cu:20",
            r"/include/cub/scan.cuh:40, from /include/cub/scan.cuh:30, from dir\café.cu:21"
        ]
    );
    assert_eq!(kernel.lines()[2].innermost(|file| !file.contains("cub")).unwrap().line, 21);
}

#[test]
fn a_kernel_that_is_refused_does_not_stop_the_others() {
    let module = module();
    assert_eq!(module.kernel_names().collect::<Vec<_>>(), ["variables", "calls", "recursive"]);
    assert!(
        matches!(module.kernel("recursive"), Err(Error::NotModelled { what, .. }) if what.contains("recursion"))
    );
    assert_eq!(module.kernel("twice").unwrap_err(), Error::NoSuchKernel("twice".into()));
}

#[test]
fn nested_scopes_hide_registers_and_labels() {
    let scope = "{ .reg .b32 %r1; mov.u32 %r1, 5; bra skip; mov.u32 %r1, 6; skip: add.u32 %r0, %r0, %r1; }";
    let body = format!(
        "mov.u32 %r0, 0; mov.u32 %r1, 100; {scope} {scope} add.u32 %r0, %r0, %r1; st.global.u32 [%o], %r0;"
    );
    Test::new(1, 1, &body).gives(|_| 110);
}

#[test]
fn modules_and_kernels_cross_threads_and_devices_move() {
    let (module, mut device) = (module(), Device::new(Card::default()));
    let out = std::thread::scope(|scope| {
        scope.spawn(|| launch(&mut device, &module, "calls", 2).1).join().unwrap()
    });
    assert_eq!(out, [0, 2]);
}
