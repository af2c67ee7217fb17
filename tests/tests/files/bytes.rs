//! An edit changes only what it means to.

use serde_json::json;

use crate::{Desk, fails, ok};

/// A text as one kind of program saves it.
type Saved = fn(&str) -> Vec<u8>;

const SAVED: [(&str, Saved); 9] = [
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("CR", |text| text.replace('\n', "\r").into()),
    ("mixed", |text| text.replacen('\n', "\r\n", 1).into()),
    ("BOM", |text| format!("\u{feff}{text}").into()),
    ("UTF-16LE", |text| {
        format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }),
    ("UTF-16BE", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ("UTF-16 without a BOM", |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("UTF-32", |text| format!("\u{feff}{text}").chars().flat_map(|c| u32::from(c).to_le_bytes()).collect()),
    ("Latin-1", |text| text.chars().map(|character| u8::try_from(character).unwrap()).collect()),
];

#[tokio::test]
async fn encodings_and_line_endings_survive_every_kind_of_edit() {
    let desk = Desk::new().await;
    let text = |middle: &str| format!("# Le café est déjà payé\n{middle}\nfin");
    for (name, saved) in SAVED {
        desk.put("f", saved(&text("n = 1"))).await;
        assert_eq!(desk.read("f").await["content"], "1|# Le café est déjà payé\n2|n = 1\n3|fin", "{name}");
        ok(desk.replace("f", "n  = 1", "n  = 2\nété").await);
        assert_eq!(desk.bytes("f").await, saved(&text("n = 2\nété")), "{name}");
        ok(desk.patch(&["*** Update File: f", "-été", "+hiver", " fin"]).await);
        assert_eq!(desk.bytes("f").await, saved(&text("n = 2\nhiver")), "{name}");
        ok(desk.write("f", &text("à")).await);
        assert_eq!(desk.bytes("f").await, saved(&text("à")), "{name}");
    }
    desk.finish().await;
}

/// Bash carries short files itself, and treats some control characters specially.
#[tokio::test]
async fn every_character_makes_the_round_trip() {
    let desk = Desk::new().await;
    for text in [('\u{1}'..='\u{100}').collect(), ('\u{2}'..'\u{7f}').collect(), " \\\n\n\n".to_owned()] {
        ok(desk.write("f", &text).await);
        assert_eq!(desk.bytes("f").await, text.as_bytes());
        assert_eq!(desk.call("read_file", json!({"path": "f", "line_numbers": false})).await["content"], text);
    }
    desk.finish().await;
}

#[tokio::test]
async fn a_stray_byte_in_utf8_survives() {
    let desk = Desk::new().await;
    let file = |number: &str| ["é é ".as_bytes(), b"\xff\nn = ", number.as_bytes()].concat();
    desk.put("f", file("1")).await;
    ok(desk.replace("f", "n = 1", "n = 2é").await);
    assert_eq!(desk.bytes("f").await, file("2é"));
    desk.finish().await;
}

#[tokio::test]
async fn an_edit_that_cannot_be_stored_faithfully_is_refused() {
    let desk = Desk::new().await;
    for (bytes, cause) in [
        (&b"d\xe9j\xe0 pay\xe9 x\n"[..], "has no '山'"),
        (b"\xff\xfex\0\x00\xd8", "not valid UTF-16LE"),
        (b"\x7fELF\0\0\x01x", "binary"),
    ] {
        desk.put("f", bytes).await;
        fails(desk.replace("f", "x", "山").await, cause);
        assert_eq!(desk.bytes("f").await, bytes);
    }
    desk.finish().await;
}

/// Only root can give a file away, so for other users the owner is their own.
#[tokio::test]
async fn mode_owner_and_links_survive() {
    let desk = Desk::new().await;
    desk.shell("echo 0 | tee single > linked; ln linked twin; chown 1234:4321 single linked 2>/dev/null; true").await;
    desk.shell("chmod 2751 single; chmod 604 linked; ln -s single s1; ln -s s1 s2; ln -s linked s3").await;
    let status = "stat -c '%n %F %a %u %g %h' .[!.]* * 2>/dev/null; true";
    let before = desk.shell(status).await;
    for path in ["s2", "s3"] {
        ok(desk.write(path, "a longer one\n").await);
        ok(desk.replace(path, "a longer one", "1").await);
    }
    ok(desk.patch(&["*** Update File: s2", "-1", "+2", "*** Update File: s3", "-1", "+3"]).await);
    assert_eq!(desk.shell(status).await, before);
    assert_eq!(desk.shell("cat single linked twin").await, "2\n3\n3");
    desk.finish().await;
}

#[tokio::test]
async fn a_new_file_follows_the_umask_and_a_dangling_link() {
    let desk = Desk::new().await;
    desk.shell("umask 027; ln -s made/f link").await;
    assert_eq!(ok(desk.write("link", "x").await)["dirs_created"], true);
    assert_eq!(desk.shell("stat -c %a made made/f; readlink link").await, "750\n640\nmade/f");
    desk.finish().await;
}

#[tokio::test]
async fn deleting_or_moving_a_link_spares_its_target() {
    let desk = Desk::new().await;
    desk.shell("echo x > f; ln -s f one; ln -s f two").await;
    ok(desk.patch(&["*** Delete File: one", "*** Move File: two -> three"]).await);
    assert_eq!(desk.tree().await, ". ./f ./three ./f:x");
    desk.finish().await;
}
