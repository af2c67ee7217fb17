//! The typed engine, without a tool call.

use std::error::Error;

use toolyard::environments::Pool;
use toolyard::fileops::fuzzy::{Occurrences, Reason, Refusal};
use toolyard::fileops::{Content, FileErrorKind, Files, Lines, Version};

use crate::{Desk, fails};

impl Desk {
    async fn files(&self) -> Files {
        let host = self.runtime.host();
        let pool: Pool = host.require().unwrap();
        let shell = pool.shell_for(&self.runtime.context()).await.unwrap();
        Files::new(host, shell, host.require().unwrap())
    }
}

fn describe(version: Option<&Version>) -> String {
    match version {
        Some(version @ Version::File { mode, .. }) => {
            format!("{mode:o} {}", String::from_utf8_lossy(version.content().unwrap()).trim_end())
        }
        Some(Version::Link { target, .. }) => format!("link to {target}"),
        _ => "nothing".into(),
    }
}

#[tokio::test]
async fn a_change_set_has_each_path_with_its_content_and_mode_before_and_after() {
    let desk = Desk::new().await;
    desk.shell("umask 027; echo A > a; echo B > b; chmod 755 a; chmod 600 b; ln -s a link").await;
    let patch = "*** Update File: a\n*** Move to: moved\n-A\n+AA\n*** Delete File: b\n*** Delete File: link\n\
                 *** Add File: new/c\n+C";
    let edit = desk.files().await.apply_patch(patch).await.unwrap();

    let prefix = format!("{}/", desk.folder);
    let changes = edit.changes.iter().map(|change| {
        let name = change.path.strip_prefix(&prefix).unwrap();
        format!("{name}: {} -> {}", describe(change.before.as_ref()), describe(change.after.as_ref()))
    });
    let wanted = [
        "a: 755 A -> nothing",
        "b: 600 B -> nothing",
        "link: link to a -> nothing",
        "moved: nothing -> 755 AA",
        "new/c: nothing -> 640 C",
    ];
    assert_eq!(changes.collect::<Vec<_>>(), wanted);
    assert_eq!(edit.changes[3].moved_from, Some(format!("{prefix}a")));
    assert_eq!(edit.created_directories, [format!("{prefix}new")]);
    assert_eq!(desk.shell("stat -c %a moved new/c").await, "755\n640");
    desk.finish().await;
}

#[tokio::test]
async fn errors_have_a_kind_and_keep_their_source() {
    let desk = Desk::new().await;
    desk.shell("printf 'a\\na\\n' > f; mkdir folder").await;
    let files = desk.files().await;
    let refusal = async |path, old| files.replace(path, old, "b", Occurrences::One).await.unwrap_err();
    assert_eq!(refusal("absent", "a").await.kind(), FileErrorKind::NotFound);
    assert_eq!(refusal("folder", "a").await.kind(), FileErrorKind::IsDirectory);
    assert_eq!(refusal("f", "z").await.kind(), FileErrorKind::NoMatch);
    let twice = refusal("f", "a").await;
    assert_eq!((twice.kind(), twice.excerpts().len()), (FileErrorKind::AmbiguousMatch, 2));
    assert_eq!(twice.source().unwrap().downcast_ref::<Refusal>().unwrap().reason, Reason::Ambiguous(2));
    desk.finish().await;
}

#[tokio::test]
async fn a_read_gives_lines_or_names_and_the_tools_know_of_it() {
    let desk = Desk::new().await;
    desk.shell("seq 5 > f; mkdir folder").await;
    let files = desk.files().await;
    let Content::Text(text) = files.read("f", Lines::new(2, 2)).await.unwrap().content else { panic!("no text") };
    assert_eq!((text.text.as_str(), text.total_lines, text.is_whole_file), ("2\n3\n", 5, false));
    let Content::Directory(listing) = files.read(".", Lines::ALL).await.unwrap().content else { panic!("no names") };
    assert_eq!(listing.names, ["f", "folder/"]);
    desk.shell("seq 6 > f").await;
    fails(desk.write("f", "x").await, "has changed since you last read it");
    desk.finish().await;
}
