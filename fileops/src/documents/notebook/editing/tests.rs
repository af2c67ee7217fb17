use serde_json::Value;

use super::*;
use crate::fuzzy::{self, Occurrences, Refusal};

/// Laid out as Jupyter saves it, but with an escape and a number that a JSON library would spell otherwise.
const NOTEBOOK: &str = r##"{
 "cells": [
  {
   "cell_type": "markdown",
   "id": "a",
   "metadata": {},
   "source": "# Caf\u00e9 cell"
  },
  {
   "cell_type": "code",
   "execution_count": 1,
   "id": "b",
   "metadata": {"scale": 1e-05},
   "outputs": [{"name": "stdout", "output_type": "stream", "text": ["cell total\n"]}],
   "source": [
    "cell = \"caf\u00e9\"\n",
    "x = 1\n",
    "print(\"cell total\")\n"
   ]
  },
  {
   "cell_type": "code",
   "execution_count": null,
   "id": "c",
   "metadata": {},
   "outputs": [],
   "source": []
  }
 ],
 "metadata": {"kernel": "python3"},
 "nbformat": 4,
 "nbformat_minor": 5
}
"##;

fn replace_in(json: &str, old: &str, new: &str, occurrences: Occurrences) -> Result<String, EditError<Refusal>> {
    let attempt = |text: &str| fuzzy::replace(text, old, new, occurrences).map(|edit| (edit.text, ()));
    edit(json, &Secrets::default(), attempt).map(|edited| edited.json)
}

fn replace(old: &str, new: &str) -> String {
    replace_in(NOTEBOOK, old, new, Occurrences::One).unwrap()
}

fn cells(json: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(json).unwrap()["cells"].as_array().unwrap().clone()
}

#[test]
fn an_edit_of_shown_lines_changes_only_those_lines_of_the_json() {
    let edited = replace("x = 1\nprint(\"cell total\")", "x = '\\n'\nif x:\n\tprint(\"sum\")");
    let old = "\"x = 1\\n\",\n    \"print(\\\"cell total\\\")\\n\"";
    let new = "\"x = '\\\\n'\\n\",\n    \"if x:\\n\",\n    \"\\tprint(\\\"sum\\\")\\n\"";
    assert_eq!(edited, NOTEBOOK.replace(old, new));
}

#[test]
fn line_endings_of_the_file_stay() {
    let crlf = NOTEBOOK.replace('\n', "\r\n");
    let edited = replace_in(&crlf, "x = 1", "x = 1\ny = 2", Occurrences::One).unwrap();
    assert_eq!(edited, crlf.replace("\"x = 1\\n\",", "\"x = 1\\n\",\r\n    \"y = 2\\n\","));
}

#[test]
fn outputs_and_headers_are_no_occurrences() {
    assert_eq!(replace("cell total", "sum"), NOTEBOOK.replace("\\\"cell total", "\\\"sum"));
    let renamed = cells(&replace_in(NOTEBOOK, "cell", "tile", Occurrences::All).unwrap());
    assert_eq!(renamed[0]["source"], "# Café tile");
    assert_eq!(renamed[1]["source"][2], "print(\"tile total\")\n");
    assert_eq!(renamed[1]["outputs"], cells(NOTEBOOK)[1]["outputs"]);
}

#[test]
fn a_header_or_an_output_can_be_context() {
    let filled = replace("# %% cell 3 (code)\n", "# %% cell 3 (code)\ny = 2");
    assert_eq!(filled, NOTEBOOK.replace("\"source\": []", "\"source\": [\n    \"y = 2\"\n   ]"));
    let edited = replace("total\")\n# output:\ncell total", "sum\")\n# output:\ncell total");
    assert_eq!(edited, NOTEBOOK.replace("total\\\")", "sum\\\")"));
}

#[test]
fn a_new_header_adds_a_cell_whatever_its_number() {
    for new in
        ["# %% cell 2 (code)\nimport os\n# %% cell 2 (code)", "# %% cell 2 (code)\nimport os\n# %% cell 3 (code)"]
    {
        let edited = replace("# %% cell 2 (code)", new);
        let mut cells_after = cells(&edited);
        let added = cells_after.remove(1);
        assert_eq!(cells_after, cells(NOTEBOOK));
        assert_eq!(added["id"].as_str().unwrap().len(), 8);
        assert!(
            edited.contains("   \"outputs\": [],\n   \"source\": [\n    \"import os\"\n   ]\n  },\n  {\n"),
            "{edited}"
        );
    }
}

#[test]
fn a_cell_can_be_removed_or_change_its_kind() {
    assert_eq!(cells(&replace("# %% cell 1 (markdown)\n# Café cell\n", "")), cells(NOTEBOOK)[1..]);
    let changed = cells(&replace("cell 3 (code)", "cell 3 (markdown)"));
    assert_eq!(changed[2], serde_json::json!({"cell_type": "markdown", "id": "c", "metadata": {}, "source": []}));
}

#[test]
fn an_output_cannot_be_edited_or_become_source() {
    for (old, new) in [("# output:\ncell total", "# output:\n7"), ("# %% cell 2 (code)\n", ""), ("# output:\n", "")] {
        let refusal = replace_in(NOTEBOOK, old, new, Occurrences::One);
        assert!(matches!(&refusal, Err(EditError::Notebook(why)) if why.contains("output")), "{old}: {refusal:?}");
    }
}

#[test]
fn an_edit_that_was_typed_for_the_json_is_made_there() {
    for (old, new) in [("python3", "julia"), ("x = 1", r"x = 1\ny = 2"), ("x = 1", r#"x = \"a\""#)] {
        assert_eq!(replace(old, new), NOTEBOOK.replace(old, new));
    }
    assert!(replace_in(NOTEBOOK, "python3", "a \"quoted\" name", Occurrences::One).is_err());
    assert_eq!(replace_in("{\"cells\": [,]}", ",", "", Occurrences::One).unwrap(), "{\"cells\": []}");
}
