#![no_main]

/// Each line of the input replaces one of these sysfs files, in order. An empty line keeps the file.
const FILES: [(&str, &str); 22] = [
    ("cpu/format/x", "config:0-7,32-35"),
    ("cpu/format/event", "config:0-15"),
    ("cpu/format/b", "config1:3"),
    ("cpu/events/a", "x=1,b=?"),
    ("cpu/events/a.scale", "1e-3"),
    ("cpu/events/a.unit", "J"),
    ("cpu/events/slots", "event=0x400"),
    ("cpu/events/topdown-retiring", "event=0x8000"),
    ("cpu/type", "4"),
    ("cpu/cpus", "0-3"),
    ("uncore_unit_0/type", "9"),
    ("uncore_unit_0/cpumask", "0,2"),
    ("uncore_unit_0/alias", "other"),
    ("uncore_unit_0/format/x", "config:0-63"),
    ("uncore_unit_0/events/b", "config=1,period=5"),
    ("intel_pt/type", "8"),
    ("intel_pt/caps/mtc", "1"),
    ("intel_pt/caps/mtc_periods", "249"),
    ("intel_pt/format/mtc_period", "config:14-17"),
    ("/sys/devices/system/cpu/online", "0-3"),
    ("/sys/devices/system/cpu/cpu0/topology/physical_package_id", "0"),
    ("/sys/kernel/tracing/events/s/t/id", "300"),
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let file = |(path, usual): (&str, &str)| {
        let path =
            if path.starts_with('/') { path.into() } else { format!("sys/bus/event_source/devices/{path}") };
        (path, lines.next().filter(|line| !line.is_empty()).unwrap_or(usual).to_owned())
    };
    let files: serde_json::Value = FILES.into_iter().map(file).collect();
    let snapshot = serde_json::json!({"arch": "x86_64", "files": files});
    evc_fuzz::explore(&evc::Machine::from_snapshot(snapshot.to_string().as_bytes()).unwrap());
});
