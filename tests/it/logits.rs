use crate::support::Desk;

fn desk(python: &str) -> Desk {
    let desk = Desk::new();
    desk.sh(0, &format!("{python} \"$REPO/tests/python/save_logits.py\""));
    desk
}

fn files(desk: &Desk, folder: &str) -> Vec<String> {
    desk.path(folder)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

fn every_form_reads_alike(desk: &Desk) {
    let sample = |file: &str| desk.run(0, &format!("sample '{file}' --top-k 20 --top-p 0.9 --json --ids")).0;
    let clean = sample("clean.npy");
    assert_eq!((clean.lines().count(), files(desk, "good").len()), (6, 31));
    for name in files(desk, "good") {
        assert_eq!(sample(&format!("good/{name}")), clean, "{name}");
    }
    assert_eq!(
        desk.sh(0, "cat clean.npy | samplegate sample /dev/stdin --top-k 20 --top-p 0.9 --json --ids").0,
        clean
    );
    for file in ["row.npy", "column.csv", "commas.csv", "tokens.csv"] {
        assert_eq!(sample(file).trim_end(), clean.lines().next().unwrap(), "{file}");
    }

    let filtered = ["npz", "pt", "json", "csv", "txt"]
        .map(|extension| desk.run(0, &format!("sample filters.{extension} --json")));
    assert!(filtered.iter().all(|printed| printed.0 == filtered[0].0));
    filtered[0].says("\"row\":1,\"kept\":9,").says("\"row\":3,\"kept\":1,").lacks("ids");
    // 2,000 steps of two sequences, each with its own k.
    desk.run(0, "sample long.pt | tail -2").says("row 3998: kept 5 ").says("row 3999: kept 9 ");
    assert_eq!(desk.run(0, "sample good/generate.pt --tensor scores.1").0.lines().count(), 2);
}

#[test]
fn every_ordinary_form_gives_the_answer_of_a_clean_file() {
    every_form_reads_alike(&desk("python"));
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn files_that_real_torch_saves_do_too() {
    every_form_reads_alike(&desk("\"$REPO/.tools/torch/bin/python\""));
}

#[test]
fn every_broken_file_exits_2_with_its_name_and_cause_under_a_cap_on_memory() {
    let desk = desk("python");
    assert_eq!(files(&desk, "bad").len(), 26);
    for name in files(&desk, "bad") {
        let printed =
            desk.sh(2, &format!("ulimit -d 100000; RAYON_NUM_THREADS=2 samplegate sample 'bad/{name}'"));
        let cause = printed.0.split_once(&name).expect("the file is named").1;
        assert!(cause.contains(name.rsplit_once('.').unwrap().0), "{}", printed.0);
    }
    desk.run(2, "sample several.npz").says("`first`, `second`").says("--tensor");
    desk.run(2, "sample several.npz --tensor secnd").says("did you mean `second`");
    desk.run(0, "sample several.npz --tensor second");
    desk.run(0, "sample probabilities.npy").says("look like probabilities");
    desk.run(2, "sample clean.npy --top-p 0").says("top-p must");
    desk.run(2, "sample good").says("folder");
}

#[test]
fn the_reference_agrees_with_numpy_on_real_rows_and_a_gate_takes_them() {
    let desk = Desk::new();
    desk.sh(0, "cp \"$REPO\"/harness/cases/real/*.safetensors .");
    let numpy = "import numpy as np\nfor row in np.fromfile('gpt2.safetensors', np.uint8)[-3 * 50257 * 4:].view('<f4').reshape(3, -1):\n    \
        c = np.cumsum(np.exp(np.sort(row / np.float32(1.5))[::-1].astype(float))); print(np.searchsorted(c, float(np.float32(0.9)) * c[-1]) + 1)";
    desk.write("counts.py", numpy);
    assert_eq!(
        desk.sh(0, "samplegate sample gpt2.safetensors --top-p 0.9 --temperature 1.5 | cut -d' ' -f4").0,
        desk.sh(0, "python counts.py").0
    );
    desk.run(0, "gate --baseline sampler.cu --patch split-topp.patch --logits gpt2.safetensors --logits smollm2.safetensors --cases 'logits*' --out b").says("6 cases of 21 rows");
    assert_eq!(
        desk.json("b/plan.json")["logits"]["logits/gpt2.safetensors"],
        desk.sha256("gpt2.safetensors")
    );
}

#[test]
fn a_file_larger_than_the_memory_allowed_is_streamed() {
    let desk = Desk::new();
    desk.sh(0, "python -c \"import numpy as np; np.lib.format.open_memmap('big.npy', 'w+', np.float32, (3000, 50000))\"");
    desk.sh(0, "ulimit -d 100000; RAYON_NUM_THREADS=2 samplegate sample big.npy --top-k 3 | tail -1")
        .says("row 2999: kept 3");
}
