//! Reads what the commit and repair scripts print.

/// One call of `report` in `steps.sh`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) word: String,
    pub(super) path: String,
    pub(super) detail: String,
}

/// Returns the whole records in a script's output.
pub(super) fn parse_records(stdout: &[u8]) -> Vec<Record> {
    let text = String::from_utf8_lossy(stdout);
    let fields: Vec<&str> = text.split_inclusive('\0').filter_map(|field| field.strip_suffix('\0')).collect();
    let (records, _) = fields.as_chunks::<3>();
    records
        .iter()
        .map(|&[word, path, detail]| Record { word: word.into(), path: path.into(), detail: detail.into() })
        .collect()
}
