//! Uses the fuzzy matcher alone, with no runtime and no shell:
//! `cargo run -p toolyard-fileops --no-default-features --example fuzzy_replace`

use toolyard_fileops::fuzzy::{Occurrences, Refusal, replace};

const FILE: &str = "func greet(name string) {\n\tif name != \"\" {\n\t\tfmt.Println(“Hello”,   name)\n\t}\n}\n";

fn main() -> Result<(), Refusal> {
    // The model dropped a level, typed spaces for tabs, straightened the quotes and closed up a gap.
    let old = "if name != \"\" {\n    fmt.Println(\"Hello\", name)\n}";
    let new = "if name != \"\" {\n    fmt.Println(\"Hello\", title)\n    count++\n}";
    let edit = replace(FILE, old, new, Occurrences::One)?;
    println!("matched by {:?}:\n{}", edit.strategy, edit.text);

    // Another operator is no slip, so this is refused.
    if let Err(refusal) = replace(FILE, "if name == \"\" {", "if name == \"x\" {", Occurrences::One) {
        println!("refused: {refusal}");
        refusal.excerpts.iter().for_each(|excerpt| println!("{}", excerpt.text));
    }
    Ok(())
}
