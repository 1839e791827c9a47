use std::io::Write;

use super::Logits;
use crate::fuzz::survives;

pub fn open(bytes: &[u8]) -> anyhow::Result<Logits> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    Logits::open(file.path(), None)
}

fn read(bytes: &[u8]) -> anyhow::Result<Vec<f32>> {
    let logits = open(bytes)?;
    logits.read(0..logits.rows.min(8))
}

fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn no_damage_makes_a_reader_panic() {
    let values = [1.0_f32, 2.0, 3.0, 4.0];
    let data = bytemuck::cast_slice(&values);
    let header = br#"{"logits":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]}}"#;
    let array = b"{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2), }\n";
    let npy = [b"\x93NUMPY\x01\x00", &(array.len() as u16).to_le_bytes()[..], array, data].concat();
    let sound: [&[u8]; 7] = [
        &[&(header.len() as u64).to_le_bytes()[..], header, data].concat(),
        &npy,
        &zipped(&[("x.npy", &npy)]),
        br#"{"logits": [[[1, 2.0]], [[3e0, "4"]]], "k": [1, null], "note": {"a": "\"b"}}"#,
        b",0,1,p\r\n0,1.0,2,0.5\r\n1,\"3\",4,1\r\n",
        b"step,token_id,logit\n0,1,2\n0,0,1\n1,0,3\n1,1,4.0\n",
        br#"{"logits": [[2, 1], [3, 4]], "indices": [[1, 0], [0, 1]]}"#,
    ];
    for file in sound {
        assert_eq!(read(file).unwrap(), values);
        survives(file, |bytes| _ = read(bytes));
    }

    let pickle = b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\nq\x00((X\x07\0\0\0storagectorch\nFloatStorage\nX\x01\0\0\x000X\x03\0\0\0cpuK\x04tQK\0K\x02K\x02\x86K\x02K\x01\x86\x89}tR.";
    let torch = |pickle: &[u8]| read(&zipped(&[("a/data.pkl", pickle), ("a/data/0", data)]));
    assert_eq!(torch(pickle).unwrap(), values);
    survives(pickle, |bytes| _ = torch(bytes));
}

#[test]
fn json_is_not_misread_in_silence() {
    let warnings = |text: &str| open(text.as_bytes()).unwrap().warnings().unwrap().concat();
    let error = |text: &str| format!("{:#}", open(text.as_bytes()).err().unwrap());
    assert!(
        warnings(r#"{"logits": [1, 2], "sampling": {"top_p": 0.5}}"#)
            .contains("`sampling.top_p` is not used")
    );
    assert!(warnings("[[1], [2], [3]]").contains("transpose"));
    assert!(error(r#"{"logits": [1, 2], "logits": [3, 4]}"#).contains("twice"));
    // Sequences of one and three steps, which are not two of two.
    assert!(
        error(r#"{"logits": [[[1, 2]], [[1, 2], [1, 2], [1, 2]]], "k": [1, 2]}"#)
            .contains("2 values for 4 rows")
    );
    assert_eq!(read(b"// Run 7\n{\"logits\": [1, 2]}\n{\"logits\": [3, 4]}").unwrap(), [1.0, 2.0, 3.0, 4.0]);
    // Each row's sampled token.
    assert_eq!(read(br#"{"logits": [[1, 2], [3, 4]], "token_ids": [1, 0]}"#).unwrap(), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(read(br#"{"logits": [[1, 2]], "token_ids": [1, 0]}"#).unwrap(), [2.0, 1.0]);
}

#[test]
fn a_pickle_that_multiplies_itself_is_refused() {
    let doubles = [&b"\x80\x02K\0q\0"[..], &b"h\0\x86q\0".repeat(60), b"."].concat();
    let repeats =
        [&b"\x80\x02X\0\0\x01\0"[..], &[b'x'; 1 << 16], b"q\0", &b"h\0".repeat(1 << 16), b"."].concat();
    let nests = [&b"\x80\x02K\0"[..], &[0x85; 100_000], b"."].concat();
    for bomb in [doubles, repeats, nests] {
        assert!(
            format!("{:#}", read(&zipped(&[("a/data.pkl", &bomb)])).unwrap_err())
                .contains("too many objects")
        );
    }
}
