use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use samplegate_reference::Params;

use crate::logits::tests::open;

const ROW: [f32; 3] = [1.5, 0.5, 3.5];
const NEXT: [f32; 3] = [2.5, -1.0, 0.25];

/// The rows, their parameters and the warnings.
fn read(text: &str) -> (Vec<Vec<f32>>, Vec<Params>, String) {
    let logits = open(text.as_bytes()).unwrap_or_else(|error| panic!("{text}\n{error:#}"));
    let rows = logits.read(0..logits.rows).unwrap().chunks(logits.vocab).map(Vec::from).collect();
    let params = (0..logits.rows).map(|row| logits.params(row, Params::OFF)).collect();
    (rows, params, logits.warnings().unwrap().join("\n"))
}

#[test]
fn one_row_is_read_in_each_layout() {
    for text in [
        "1.5,0.5,3.5",
        "1.5\n0.5\n3.5",
        "logit\n1,5\n0,5\n3,5",
        "Logits of run 7\n\nlogit\n1.5\n0.5\n3.5",
        "token_id,logprob\n0,1.5\n1,0.5\n2,3.5",
        "Token ID;Log Prob\n2;3,5\n0;1,5\n1;0,5",
        "rank,token,token_id,logit,prob\n1,\"a,\n b\",2,3.5,0.8\n2,7,0,1.5,0.1\n3,#,1,0.5,0.1",
        "token,logit\nthe,1.5\n##ing,0.5\n\"\"\"\",3.5",
        "id,score\n2,3.5\n0,1.5\n1,0.5",
        ",0\n2,3.5\n0,1.5\n1,0.5",
        ",Unnamed: 0,logit\n0,2,3.5\n1,0,1.5\n2,1,0.5",
        "\"\",\"x\"\n\"1\",1.5\n\"2\",0.5\n\"3\",3.5",
        "step,the,cat,sat\n0,1.5,0.5,3.5",
        "request_id,Position,source,the,cat,sat,logprob\n17,4,web,1.5,0.5,3.5,-0.2",
        "step,2,0,1\n9,3.5,1.5,0.5",
        "id,token_id,logprob,logit_0,logit_1,logit_2\n7,2,-0.2,1.5,0.5,3.5",
    ] {
        let (rows, _, warnings) = read(text);
        assert_eq!((rows, warnings.as_str()), (vec![ROW.to_vec()], ""), "{text}");
    }
}

#[test]
fn several_rows_are_read_in_each_layout() {
    for text in [
        "Exported\n\n1.5,0.5,3.5,,\n,,,,\n2.5,\u{2212}1,0.25,,",
        "0,1,2\n1.5,0.5,3.5\n0,1,2\n2.5,-1,0.25",
        ",Unnamed: 0.1,Unnamed: 0,0,1,2\n0,0,0,1.5,0.5,3.5\n1,1,1,2.5,-1,0.25",
        "level_0,index,a,b,c\n0,0,1.5,0.5,3.5\n1,1,2.5,-1,0.25",
        "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1.5,0.5,3.5\n\"2\",2.5,-1,0.25",
        "prompt,logit_2,logit_0,logit_1\n\"a; b\r\nc\",3.5,1.5,0.5\n#2,0.25,2.5,-1",
        "# step 0 1 2\n0.0   1.5  0.5 3.5\n# A \"remark\"\n1.0   2.5 -1   0.25",
        "#,a,b,c\n1,1.5,0.5,3.5\n2,2.5,-1,0.25",
        "step,token_id,logit\n0,2,3.5\n0,0,1.5\n0,1,0.5\n1,0,2.5\n1,1,-1\n1,2,0.25",
        ",prompt,logit\n0,a,1.5\n1,a,0.5\n2,a,3.5\n3,b,2.5\n4,b,-1\n5,b,0.25",
    ] {
        let (rows, _, warnings) = read(text);
        assert_eq!((rows, warnings.as_str()), (vec![ROW.to_vec(), NEXT.to_vec()], ""), "{text}");
    }
}

#[test]
fn parameters_are_found_however_they_are_spelt() {
    let params = Params::OFF.with_top_k(2).with_top_p(0.9).with_temperature(0.7);
    for text in [
        "0,1,2,Top K,Top P,Temperature\n1.5,0.5,3.5,2,0.9,0.7",
        "topK,top.p,Temp (T),the,cat,sat\n2,0.9,0.7,1.5,0.5,3.5",
        "token_id,logit,top-k,TOP_P,temperature\n0,1.5,2,0.9,0.7\n1,0.5,2,0.9,0.7\n2,3.5,,,",
    ] {
        assert_eq!(read(text), (vec![ROW.to_vec()], vec![params], String::new()), "{text}");
    }
}

#[test]
fn a_vocabulary_may_hold_the_names_of_labels_and_parameters() {
    let letters = || ('a'..='z').map(String::from);
    let mut names: Vec<_> = letters().flat_map(|a| letters().map(move |b| format!("{a}{b}"))).collect();
    names.splice(9..9, ["k", "p", "step", "logit", "1", "2", "\",\""].map(String::from));
    let (rows, params, _) = read(&format!("step,{}\n4{}", names.join(","), ",1".repeat(names.len())));
    assert_eq!((rows, params), (vec![vec![1.0; names.len()]], vec![Params::OFF]));
}

#[test]
fn a_layout_that_could_mean_two_things_is_refused() {
    for (text, cause) in [
        ("0,1.5,0.5\n1,2.5,3.5", "column 1 could be an index"),
        ("2,3.5\n0,1.5\n1,0.5", "column 1 could be an index"),
        ("t,the,cat\n0,1.5,0.5\n1,2.5,3.5", "`t` could be an index"),
        ("0,1,2\n1,0,3", "could be a header"),
        ("2,0,1\n3.5,1.5,0.5", "could be a header"),
        ("token_id,step_0,step_1\n0,1.5,2.5\n1,0.5,-1", "other way round"),
        ("token_id,0,1\n0,1.5,2.5\n1,0.5,-1\n2,3.5,0", "lists every id"),
        ("token,before,after\nthe,1.5,2.5", "a token or a row"),
        ("the,step,cat\n1.5,0,0.5", "`step` could be a token"),
        ("the,cat,sampling top_p\n1.5,0.5,0.9", "`sampling top_p` could be"),
        ("step,the,cat\n1,1.5,0.5\n2.5,1,1", "a token or a label"),
        ("old_0,old_1,new_0,new_1\n1.5,0.5,2.5,1", "several sets"),
        ("0,1,k,top_k\n1.5,0.5,1,2", "another name"),
        ("V1 V2\n\"1\" 1.5 0.5", "3 cells"),
        ("step,0,1\n0,1.5,0.5\nTotal,1.5,0.5", "`Total`"),
        ("\"1,234\",0.5", "thousands"),
        ("token_id,prob\n5,0.7\n9,0.1", "logarithms"),
        (",logit\n464,3.5\n13,1.5", "could hold token ids"),
        ("step,token_id,logprob\n0,464,-0.5\n1,13,-1.5", "one token"),
        ("row,id,logit\n0,0,1\n0,1,2\n1,0,1\n1,1,2\n0,2,1", "earlier row"),
        ("token_id,logit\n0,1.5\n-1,0.5", "-1 is not a token id"),
        ("tensor([[1.5, 0.5, 3.5],\n[2.5, -1.0, 0.25]])", "line 1, column 1"),
        ("the,cat,sat\n~1.5,0.5,3.5", "line 2, column 1"),
        ("#NAME?,#NAME?,1.5\n1,2,3.5", "line 1, column 1"),
        ("1.5,2\r\n\r\n3,4\r\n5,x\r\n", "line 4, column 2"),
        ("0,1,note\n1.5,0.5,\"open\n2.5,1,a", "not closed"),
    ] {
        let error = format!("{:#}", open(text.as_bytes()).err().unwrap_or_else(|| panic!("{text}")));
        assert!(error.contains(cause), "{text}\n{error}");
    }
}

#[test]
fn a_reading_that_is_only_the_likelier_one_has_a_warning() {
    const OUT: f32 = f32::NEG_INFINITY;
    for (text, row, warning) in [
        ("token_id,logprob\n3,-0.5\n1,-1.5", &[OUT, -1.5, OUT, -0.5][..], "taken as -inf"),
        ("shard,the,cat\n7,1.5,0.5", &[7.0, 1.5, 0.5], "`shard` could be an index"),
        ("logit_0,logit_1,eos\n1.5,0.5,3.5", &[1.5, 0.5], "`eos` is not used"),
        ("1,2,3\n1.5,0.5,3.5", &[1.0, 2.0, 3.0], "could be a header"),
        ("1,5\n3,5", &[1.0, 5.0], "decimal"),
    ] {
        let (rows, _, warnings) = read(text);
        assert!(rows[0] == row && warnings.contains(warning), "{text}\n{rows:?}\n{warnings}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_table_reads_alike_in_any_dialect_and_order_of_columns(
        rows in (2_usize..7).prop_flat_map(|width| prop::collection::vec(prop::collection::vec(-30.0_f32..30.0, width), 1..16)),
        order in Just(Vec::from_iter(0..10_usize)).prop_shuffle(),
        delimiter in prop::sample::select(&b",;\t| "[..]),
        ending in prop::sample::select(&b"\n\r"[..]),
        mark in prop::sample::select(&[".", ","][..]),
    ) {
        let labels = ["", "Step", "prompt", "Unnamed: 0"];
        let order: Vec<_> = order.into_iter().filter(|&at| at < labels.len() + rows[0].len() && (at > 0 || delimiter != b' ')).collect();
        let mut table = csv::WriterBuilder::new().delimiter(delimiter).terminator(csv::Terminator::Any(ending)).from_writer(Vec::new());
        let name = |&at: &usize| labels.get(at).map_or_else(|| format!("logit_{}", at - labels.len()), |label| label.to_string());
        // A spreadsheet's trailing empty cells are dropped, so the unnamed index does not come last.
        prop_assume!(order.last() != Some(&0));
        table.write_record(order.iter().map(name)).unwrap();
        for (index, row) in rows.iter().enumerate() {
            let cell = |&at: &usize| match at {
                2 => "say \"a, b\"; c".to_owned(),
                0..4 => index.to_string(),
                _ => format!("{:?}", row[at - labels.len()]).replace('.', mark),
            };
            table.write_record(order.iter().map(cell)).unwrap();
        }
        prop_assert_eq!(read(&String::from_utf8(table.into_inner().unwrap()).unwrap()).0, rows);
    }
}
