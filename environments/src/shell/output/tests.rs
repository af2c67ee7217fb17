use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use toolyard_protocol::Secrets;

use super::device::Device;
use super::display::{Display, Form};

const SECRET: &str = "made-up-secret-0123456789";

fn display(device: Device, form: Form) -> Display {
    let mut secrets = Secrets::default();
    secrets.add("KEY", SECRET);
    Display::new(device, form, Arc::new(secrets))
}

fn render_in_chunks(bytes: &[u8], chunk_size: usize, display: &mut Display) -> String {
    let settled: String = bytes.chunks(chunk_size).map(|chunk| display.push(chunk)).collect();
    settled + &display.finish()
}

/// What a person would see, which must be the same whether the bytes arrive together or one by one.
#[track_caller]
fn seen(device: Device, printed: impl AsRef<[u8]>) -> String {
    let together = render_in_chunks(printed.as_ref(), usize::MAX, &mut display(device, Form::Seen));
    assert_eq!(render_in_chunks(printed.as_ref(), 1, &mut display(device, Form::Seen)), together);
    together
}

fn drops_frames(printed: &str) -> bool {
    let mut display = display(Device::Pipe, Form::Seen);
    render_in_chunks(printed.as_bytes(), 7, &mut display);
    display.erased_characters() > 0
}

#[test]
fn codes_go_and_text_stays() {
    let printed = "\x1b[1;31m\x1b[K海\x1b[0m\t\x1b]8;;url\x1b\\b\x1b(B\0\x1b]0;title\x07c\r\n\x1b]never ends\nd";
    assert_eq!(seen(Device::Pipe, printed), "海\tbc\r\n\nd");
    assert_eq!(seen(Device::Terminal, printed), "海\tbc\n\nd");
    assert_eq!(seen(Device::Terminal, "dos\r\r\n"), "dos\r\n");
    assert_eq!(seen(Device::Pipe, b"a\xff b\xe6\xb5"), "a\u{fffd} b\u{fffd}");
}

#[test]
fn a_redrawn_line_shows_its_last_state() {
    assert_eq!(seen(Device::Pipe, "1%\r50%\r100%\ndone\n"), "100%\ndone\n");
    assert_eq!(seen(Device::Pipe, "working\r       \rok\n"), "ok\n");
    assert_eq!(seen(Device::Pipe, "下载中\r\x1b[K好\r\n"), "好\n");
    assert_eq!(seen(Device::Pipe, "spin |\x08/\x08ok"), "spin ok");
    assert_eq!(seen(Device::Pipe, "N\x08NA\x08A _\x08x"), "NA x");
    assert_eq!(seen(Device::Pipe, "at \x1b[s1\x1b[u2\n"), "at 2\n");
    let wide = "=".repeat(700);
    assert_eq!(seen(Device::Pipe, format!("{wide} 1\r{wide} 2\r{wide} 3\n")), format!("{wide} 3\n"));
}

#[test]
fn a_redrawn_block_shows_once_and_placed_text_keeps_its_gaps() {
    let block = "top\r\na 1\r\nb 1\r\n\x1b[2A\x1b[2Ka 2\r\n\x1b[2Kb 2\r\nend";
    assert_eq!(seen(Device::Terminal, block), "top\na 2\nb 2\nend");
    assert_eq!(seen(Device::Terminal, "\x1b[1;1HName\x1b[1;9HSize\x1b[3;3Hx"), "Name    Size\n\n  x");
    assert_eq!(seen(Device::Terminal, "\x1b[1Gab\ncd"), "ab\n  cd");
}

#[test]
fn plain_lines_beside_a_progress_bar_are_untouched() {
    let plain = format!("a\tb  \ndos\r\n{}\ty\u{fffd}\x0c\n\n", "x".repeat(5 * 240));
    for repeats in [1, 60] {
        let plain = plain.repeat(repeats);
        assert_eq!(seen(Device::Pipe, format!("{plain}1%\r2%\n{plain}end\t")), format!("{plain}2%\n{plain}end\t"));
    }
}

#[test]
fn a_line_that_takes_the_place_of_an_erased_bar_keeps_its_tabs() {
    for erase in ["\r   \r", "\r\x1b[K", "\x1b[2K\x1b[G"] {
        assert_eq!(seen(Device::Pipe, format!("10%{erase}a\tb\n20%")), "a\tb\n20%", "{erase:?}");
    }
}

#[test]
fn the_room_that_a_line_editor_makes_below_its_prompt_is_not_text() {
    let room = "\x1b[JIn:\r\r\n\r\r\n\r\r\n \x1b[3A\x1b[3C";
    assert_eq!(seen(Device::Terminal, room), "In: ");
    assert_eq!(seen(Device::Terminal, format!("{room}1\r\n\r\nend")), "In: 1\n\nend");
    assert_eq!(seen(Device::Terminal, "\x1b[Hone\r\n\r\r\ntwo"), "one\n\ntwo");
}

#[test]
fn a_box_is_drawn_with_lines() {
    assert_eq!(seen(Device::Terminal, "\x1b[H\x1b(0lqk\x1b(B lqk"), "┌─┐ lqk");
    assert_eq!(seen(Device::Pipe, "\x1b(0plain text"), "plain text");
}

#[test]
fn the_cursor_can_return_to_the_last_lines_of_a_long_output() {
    let long = "a\tline\n".repeat(20_000);
    let printed = format!("{long}old\n\x1b[Anew\n");
    for chunk_size in [4_096, long.len() + "old\n".len()] {
        let text = render_in_chunks(printed.as_bytes(), chunk_size, &mut display(Device::Pipe, Form::Seen));
        assert!(text == format!("{long}new\n"), "in chunks of {chunk_size}");
    }
}

#[test]
fn only_erased_text_counts_as_dropped_frames() {
    assert!(drops_frames("1%\r2%\n"));
    assert!(drops_frames(&format!("1%\r2%\n{}", "line\n".repeat(300))));
    assert!(!drops_frames("dos\r\n\x1b[31mred\x1b[K\r"));
    assert!(!drops_frames(&format!("a\x1b[5Cb\n{}", "line\n".repeat(300))));
}

#[test]
fn a_full_screen_program_covers_the_text_until_it_ends() {
    let mut display = display(Device::Terminal, Form::Seen);
    display.push(b"before\r\n\x1b[?1049h\x1b[2;2Hmenu");
    assert!(display.is_full_screen());
    assert_eq!(display.screen(), "\n menu");
    assert_eq!(display.live(), "before\n\n menu");
    display.push(b"\x1b[?1049lafter\r\n\x1b[2K>>>\x1b[C");
    assert_eq!(display.live(), "before\nafter\n>>> ");
}

#[test]
fn a_terminal_answers_queries() {
    let mut display = display(Device::Terminal, Form::Seen);
    let mut answers = display.answers();
    display.push(b"one\r\ntwo\x1b[6n\x1b[c\x1b[18t");
    assert_eq!(answers.try_recv().unwrap(), "\x1b[2;4R\x1b[?1;2c\x1b[8;40;120t");
}

#[test]
fn raw_output_keeps_every_character_but_no_secret() {
    let printed = format!("\x1b[31m1\r2\0\x08{SECRET}\n\n");
    let raw = render_in_chunks(printed.as_bytes(), 3, &mut display(Device::Pipe, Form::Raw));
    assert_eq!(raw, printed.replace(SECRET, "[masked KEY]"));
}

#[test]
fn raw_output_still_has_last_lines_in_which_to_look_for_a_prompt() {
    let mut display = display(Device::Pipe, Form::Raw);
    display.push(b"\x1b[1mGo on?\x1b[0m ");
    assert_eq!(display.last_lines(), "Go on? ");
}

#[test]
fn no_part_of_a_secret_shows() {
    let (start, end) = SECRET.split_at(12);
    assert_eq!(seen(Device::Pipe, format!("{start}\x1b[1m{end}")), "[masked KEY]");

    let mut display = display(Device::Terminal, Form::Seen);
    let padding = ".".repeat(110);
    display.push(format!("{padding}{start}").as_bytes());
    assert_eq!(display.live(), padding);
    display.push(end.as_bytes());
    assert_eq!(display.screen(), format!("{padding}[masked KEY]"));
}

fn any_piece() -> impl Strategy<Value = Vec<u8>> {
    let codes = "\r \n \r\n \x08 \t 海 e\u{301} 😀 \x1b \x1b[ \x1b[2A \x1b[2J \x1b[K \x1b[99;239H \x1b[9;120H \x1b[3@ \
                 \x1b[2P \x1b[L \x1b[999S \x1b[500b \x1b[2;5r \x1bM \x1bc \x1b7 \x1b8 \x1b[?1049h \x1b[?1049l \x1b[6n";
    let codes: Vec<Vec<u8>> = codes.split(' ').map(Vec::from).collect();
    prop_oneof![prop::collection::vec(any::<u8>(), 1..3), prop::sample::select(codes)]
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_text_does_not_depend_on_the_chunks(pieces in prop::collection::vec(any_piece(), 1..40), on_terminal: bool) {
        seen(if on_terminal { Device::Terminal } else { Device::Pipe }, pieces.concat());
    }

    #[test]
    fn plain_text_passes_unchanged(lines in prop::collection::vec("[a-c海 \t]{0,9}(\r\n|\n)", 1..130)) {
        let plain = lines.concat();
        prop_assert_eq!(&seen(Device::Pipe, &plain), &plain);
        prop_assert_eq!(seen(Device::Pipe, format!("1\r2\n{plain}")), format!("2\n{plain}"));
    }
}

#[test]
fn a_run_of_a_secret_that_repeats_itself_is_masked_wherever_it_is_split() {
    let secret = "qjzvkxw".repeat(6);
    let printed = format!("-{}\n", secret.repeat(9));
    for form in [Form::Seen, Form::Raw] {
        for chunk_size in 1..printed.len() {
            let mut secrets = Secrets::default();
            secrets.add("KEY", &secret);
            let mut display = Display::new(Device::Pipe, form, Arc::new(secrets));
            let shown = render_in_chunks(printed.as_bytes(), chunk_size, &mut display);
            assert_eq!(shown, format!("-{}\n", "[masked KEY]".repeat(9)), "in pieces of {chunk_size}");
        }
    }
}
