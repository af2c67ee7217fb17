//! Edits two files through the typed engine, with no tool call and no JSON.

use toolyard::environments::{Script, quote};
use toolyard::fileops::fuzzy::Occurrences;
use toolyard::fileops::{FileErrorKind, Version};
use toolyard::registry::BoxError;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let runtime = toolyard::Runtime::builder().build().await?;
    let context = runtime.context();
    let files = runtime.files(&context).await?;
    let shell = runtime.pool().shell_for(&context).await?;
    let folder = format!("{}/edit-two-files-{}", shell.temp_dir(), std::process::id());

    let library = format!("{folder}/greeting.py");
    let program = format!("{folder}/main.py");
    files.write(&library, "def hello():\n    return 'Hello'\n").await?;
    files.write(&program, "import greeting\n\nprint(greeting.hello())\n").await?;

    // One patch renames the function in both files, or changes neither.
    let patch = [
        &format!("*** Update File: {library}"),
        "-def hello():",
        "+def greet():",
        &format!("*** Update File: {program}"),
        "-print(greeting.hello())",
        "+print(greeting.greet())",
    ];
    let edit = files.apply_patch(patch.join("\n")).await?;
    print!("{}", edit.unified_diff());
    for change in &edit.changes {
        let size = |version: &Option<Version>| version.as_ref().and_then(Version::content).map_or(0, <[u8]>::len);
        println!("{}: {} bytes before, {} after", change.path, size(&change.before), size(&change.after));
    }

    // A refusal has a kind to match on.
    match files.replace(&library, "def goodbye():", "def leave():", Occurrences::One).await {
        Err(error) if error.kind() == FileErrorKind::NoMatch => println!("Refused: {error}"),
        outcome => return Err(format!("expected a refusal, and got {outcome:?}").into()),
    }

    files.apply_patch(format!("*** Delete File: {library}\n*** Delete File: {program}")).await?;
    shell.raw(Script::new(format!("rmdir {}", quote(&folder)))).await?;
    runtime.shutdown().await;
    Ok(())
}
