//! Shows a cell's number as its format says. `ssfmt` does the formatting; this file decides what to ask it for.
//!
//! Some formats leave the look of a date to the computer that opens the file, and some count years in a local era. Such
//! dates are shown as `2024-03-01`, which every reader takes the same way.

use jiff::civil::{self, DateTime};
use ssfmt::ast::{DatePart, FormatPart};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::date_names;

const ISO_DATE: &str = "yyyy-mm-dd";
const ISO_TIME: &str = "hh:mm:ss";
const ISO_DATE_AND_TIME: &str = "yyyy-mm-dd hh:mm:ss";
/// What Excel's editions in other languages have in place of `yy`.
const YEARS_IN_OTHER_LANGUAGES: [&str; 7] = ["jj", "aa", "åå", "vv", "rr", "éé", "гг"];
const SECONDS_IN_A_DAY: f64 = 86_400.0;
/// The number of the day after 9999-12-31, where Excel's calendar ends.
const END_OF_CALENDAR: f64 = 2_958_466.0;
/// From here on a float cannot hold every whole number, so the formatter would show digits that nobody typed.
const END_OF_EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) struct CellFormat {
    kind: Kind,
    options: FormatOptions,
}

enum Kind {
    /// The number as it was typed.
    General,
    /// A date, a time or both, whichever the value holds.
    LocalDateOrTime,
    Code(NumberFormat),
}

impl CellFormat {
    pub(super) fn new(stored: Option<&calamine::NumberFormat>, date_system: DateSystem) -> Self {
        let kind = stored.map_or(Kind::General, |stored| Kind::of(stored.format_id, &stored.format_code));
        let locale = date_names::for_code(stored.map_or("", |stored| &stored.format_code));
        Self { kind, options: FormatOptions { date_system, locale } }
    }

    /// The number as Excel shows it. A number that its format would hide, or cannot show, is given plainly.
    pub(super) fn show(&self, number: f64) -> String {
        let formatted = match &self.kind {
            Kind::General => None,
            Kind::LocalDateOrTime => self.apply_iso(number),
            Kind::Code(format) => self.apply(format, number),
        };
        formatted.unwrap_or_else(|| as_typed(number))
    }

    /// Shows a date that is stored as text, which strict workbooks do, like one that is stored as a number.
    pub(super) fn show_iso_date(&self, text: &str) -> String {
        let day_zero = match self.options.date_system {
            DateSystem::Date1900 => civil::date(1899, 12, 30),
            DateSystem::Date1904 => civil::date(1904, 1, 1),
        };
        match text.trim_end_matches('Z').parse::<DateTime>() {
            // Excel miscounts the days of early 1900, and has none before them.
            Ok(moment) if moment.year() > 1900 && !matches!(self.kind, Kind::General) => {
                self.show(moment.duration_since(day_zero.into()).as_secs_f64() / SECONDS_IN_A_DAY)
            }
            _ => text.to_owned(),
        }
    }

    fn apply_iso(&self, number: f64) -> Option<String> {
        let code = match (number >= 1.0, number.fract() != 0.0) {
            (true, true) => ISO_DATE_AND_TIME,
            (true, false) => ISO_DATE,
            (false, _) => ISO_TIME,
        };
        self.apply(&NumberFormat::parse(code).ok()?, number)
    }

    fn apply(&self, format: &NumberFormat, number: f64) -> Option<String> {
        if format.is_date_format() { self.apply_to_date(format, number) } else { self.apply_to_number(format, number) }
    }

    fn apply_to_date(&self, format: &NumberFormat, days: f64) -> Option<String> {
        if days < 0.0 {
            // A workbook that counts from 1904 can show a negative duration. Any other shows only `####`.
            let is_shown = self.options.date_system == DateSystem::Date1904;
            return self.apply_to_date(format, -days).filter(|_| is_shown).map(|shown| format!("-{shown}"));
        }
        if days >= END_OF_CALENDAR {
            return None;
        }
        // The formatter rounds the last half second of a day up to 00:00:00, but does not move on to the next day.
        let is_nearly_midnight = (days.ceil() - days) * SECONDS_IN_A_DAY < 0.5;
        let days = if is_nearly_midnight && !shows_parts_of_seconds(format) { days.ceil() } else { days };
        self.format(format, days)
    }

    fn apply_to_number(&self, format: &NumberFormat, number: f64) -> Option<String> {
        // The formatter rounds a fraction that it scales to thousands, but cuts the digits off a whole number.
        let needs_rounding = number.fract() != 0.0 || scales_to_thousands(format);
        let shown = self.format(format, if needs_rounding { past_any_tie(number) } else { number })?;
        if number.abs() >= END_OF_EXACT_INTEGERS && !shown.contains('E') {
            return None;
        }
        // Excel shows no minus sign before a number that rounds to zero.
        match shown.strip_prefix('-') {
            Some(unsigned) if self.format(format, 0.0).as_deref() == Some(unsigned) => Some(unsigned.to_owned()),
            _ => Some(shown),
        }
    }

    /// Runs the formatter. It returns `None` if that fails or shows nothing.
    fn format(&self, format: &NumberFormat, number: f64) -> Option<String> {
        let shown = format.try_format(number, &self.options).ok()?;
        // Accounting formats pad a number to line it up with its column.
        let words: Vec<&str> = shown.split(' ').filter(|word| !word.is_empty()).collect();
        (!words.is_empty()).then(|| words.join(" "))
    }
}

impl Kind {
    fn of(id: Option<u32>, stored_code: &str) -> Self {
        // calamine reports a built-in format that it does not know as `General`.
        let is_general = stored_code.is_empty() || stored_code.eq_ignore_ascii_case("general");
        let code = match id {
            // These two follow the regional settings of whoever opens the file.
            Some(14) => ISO_DATE,
            Some(22) => "yyyy-mm-dd hh:mm",
            Some(47) => "mm:ss.0",
            // These are amounts of money, in the currency of whoever opens the file.
            Some(5 | 6 | 41 | 42) if is_general => "#,##0;(#,##0)",
            Some(7 | 8 | 43 | 44) if is_general => "#,##0.00;(#,##0.00)",
            // These are dates and times in Chinese, Japanese, Korean or Thai, and differ between those languages.
            Some(27..=36 | 50..=58 | 71..=81) if is_general => return Self::LocalDateOrTime,
            // These are the Thai editions of the formats 1 to 4, 9, 10, 12 and 13.
            Some(id @ 59..=62) if is_general => ssfmt::format_code_from_id(id - 58).unwrap_or_default(),
            Some(id @ 67..=68) if is_general => ssfmt::format_code_from_id(id - 58).unwrap_or_default(),
            Some(id @ 69..=70) if is_general => ssfmt::format_code_from_id(id - 57).unwrap_or_default(),
            _ if is_general || stored_code == "@" => return Self::General,
            _ => stored_code,
        };
        if uses_local_calendar(code) {
            return Self::LocalDateOrTime;
        }
        // The formatter garbles `General;(General)`, and any code with several sections that has the word.
        if code.contains(';') && symbols(code).starts_with("general") {
            return Self::General;
        }
        match NumberFormat::parse(&with_literal_dots(code)) {
            Ok(format) => Self::Code(format),
            Err(_) if symbols(code).contains(['y', 'd', 'h']) => Self::LocalDateOrTime,
            Err(_) => Self::General,
        }
    }
}

/// Escapes the dots in a time such as `hh.mm`. The formatter would take one for a decimal point, and drop it.
fn with_literal_dots(code: &str) -> String {
    let mut escaped = String::new();
    for (at, character) in code.char_indices() {
        let is_quoted = || code[..at].matches('"').count() % 2 == 1;
        let follows_time = code[..at].ends_with(['h', 'H', 's', 'S']);
        if character == '.' && follows_time && !code[at + 1..].starts_with('0') && !is_quoted() {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

fn shows_parts_of_seconds(format: &NumberFormat) -> bool {
    let mut parts = format.sections().iter().flat_map(|section| &section.parts);
    parts.any(|part| matches!(part, FormatPart::DatePart(DatePart::SubSecond(_))))
}

/// Whether a comma follows the format's last digit, as in `#,##0,"K"`.
fn scales_to_thousands(format: &NumberFormat) -> bool {
    format.sections().iter().any(|section| {
        let mut after_last_digit = section.parts.iter().rev().take_while(|part| !matches!(part, FormatPart::Digit(_)));
        after_last_digit.any(|part| matches!(part, FormatPart::ThousandsSeparator))
    })
}

/// Whether the code has an era (`g`), a year of an era (`e`), an Asian weekday (`aaa`), a Chinese AM and PM, or a
/// choice between the Gregorian and the Hijri calendar (`b1`, `b2`). A code that a program wrote with the
/// letters of another language, such as `TT.MM.JJJJ`, counts too.
fn uses_local_calendar(code: &str) -> bool {
    let symbols = symbols(code).replace("general", "").replace("e+", "").replace("e-0", "").replace("e-#", "");
    let is_number = symbols.contains(['0', '#', '?']) && !symbols.contains(['y', 'd', 's']);
    let mut local_symbols = ["g", "e", "aaa", "上午/下午", "b1", "b2"].iter().chain(&YEARS_IN_OTHER_LANGUAGES);
    !is_number && local_symbols.any(|symbol| symbols.contains(symbol))
}

/// The characters of a format code that have a meaning, in lower case: those outside quotes, brackets and escapes.
fn symbols(code: &str) -> String {
    let mut symbols = String::new();
    let mut characters = code.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => _ = characters.find(|next| *next == '"'),
            '[' => _ = characters.find(|next| *next == ']'),
            '\\' | '_' | '*' => _ = characters.next(),
            _ => symbols.extend(character.to_lowercase()),
        }
    }
    symbols
}

/// Excel rounds the decimal that was typed, so 1.005 shows as 1.01, although it is stored as 1.00499999999999989. This
/// moves a number away from zero by less than its fifteenth digit, so that the formatter rounds the same way.
fn past_any_tie(number: f64) -> f64 {
    number * (1.0 + 2.0 * f64::EPSILON)
}

/// The number to the 15 digits that Excel keeps of what is typed. Files store 17, of which the last two are noise.
fn as_typed(number: f64) -> String {
    let rounded: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    if rounded == 0.0 {
        return "0".to_owned();
    }
    if (1e-9..1e21).contains(&rounded.abs()) {
        return rounded.to_string();
    }
    let scientific = format!("{rounded:E}");
    if scientific.contains("E-") { scientific } else { scientific.replace('E', "E+") }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-03-01 at 09:30.
    const MORNING: f64 = 45_352.395_833_333_336;

    fn show(id: u32, code: &str, number: f64) -> String {
        let options = FormatOptions { locale: date_names::for_code(code), ..FormatOptions::default() };
        CellFormat { kind: Kind::of(Some(id), code), options }.show(number)
    }

    #[test]
    fn a_number_without_a_format_reads_as_it_was_typed() {
        let numbers = [0.1 + 0.2, 4_006_381_333_931.0, -0.000_012_5, 1.0 / 3.0, -0.0, 6.02e23, 1e-12];
        let typed = ["0.3", "4006381333931", "-0.0000125", "0.333333333333333", "0", "6.02E+23", "1E-12"];
        assert_eq!(numbers.map(as_typed), typed);
    }

    #[test]
    fn a_format_code_is_applied() {
        for (code, number, shown) in [
            ("00000", 2139.0, "02139"),
            ("000-00-0000", 12_345_678.0, "012-34-5678"),
            ("0.0%", 0.075, "7.5%"),
            ("0%", 0.07, "7%"),
            ("0.00", 1.005, "1.01"),
            ("0.00", 2.675, "2.68"),
            ("0.00", 1.004_999_9, "1.00"),
            ("0.00", -2.5, "-2.50"),
            ("0.00", -0.001, "0.00"),
            ("#,##0,\"K\"", 1_234_567.0, "1,235K"),
            ("0", 1_234_567_890_123_456_789.0, "1234567890123460000"),
            ("yyyy-mm-dd hh:mm:ss", 45_352.999_999, "2024-03-02 00:00:00"),
            ("yyyy-mm-dd hh:mm:ss.0", 45_352.999_997, "2024-03-01 23:59:59.7"),
            ("[$-1060401]B2dd/mm/yyyy", 45_352.0, "2024-03-01"),
            ("0.00E+00", 12_345.0, "1.23E+04"),
            ("#,##0.00\\ [$€-407]", 1234.5, "1,234.50 €"),
            ("#,##0.00;[Red]\\(#,##0.00\\)", -1234.5, "(1,234.50)"),
            (r#"_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)"#, 12.5, "$12.50"),
            ("0.0 \"days\"", 3.0, "3.0 days"),
            ("General\" kg\"", 2.5, "2.5 kg"),
            ("# ?/?", 1.5, "1 1/2"),
            ("[h]:mm", 1.5, "36:00"),
            ("[mm]:ss", 0.0625, "90:00"),
            ("h:mm", MORNING, "9:30"),
            ("h:mm", 0.395_833_333_333_333_3, "9:30"),
            ("h:mm:ss", 0.708_333_333_333_333, "17:00:00"),
            ("h:mm AM/PM", 0.75, "6:00 PM"),
            ("hh.mm", MORNING, "09.30"),
            ("d.m.yyyy h.mm.ss", MORNING, "1.3.2024 9.30.00"),
            ("h:mm \"hrs.\"", MORNING, "9:30 hrs."),
            ("General;(General)", -3.0, "-3"),
            ("TT.MM.JJJJ", 45_352.0, "2024-03-01"),
            ("ДД.ММ.ГГГГ", 45_352.0, "2024-03-01"),
            ("[$-407]d. mmmm yyyy", MORNING, "1. März 2024"),
            ("[$-de-DE]dddd, d. mmm yy", MORNING, "Freitag, 1. Mär 24"),
            ("[$-C0A]d \"de\" mmmm \"de\" yyyy;@", MORNING, "1 de marzo de 2024"),
            ("[$-FC19]d mmmm yyyy", MORNING, "1 марта 2024"),
            ("dd.mm.yyyy", MORNING, "01.03.2024"),
            ("DD/MM/YYYY HH:MM", MORNING, "01/03/2024 09:30"),
            ("yyyy\"年\"m\"月\"d\"日\"", MORNING, "2024年3月1日"),
            ("yyyy年m月d日", MORNING, "2024年3月1日"),
            ("[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", MORNING, "Friday, March 01, 2024"),
            ("[$-x-systime]h:mm:ss\\ AM/PM", MORNING, "9:30:00 AM"),
            ("[$-409]d\\-mmm\\-yy;@", MORNING, "1-Mar-24"),
            ("[DBNum1][$-804]yyyy\"年\"m\"月\";@", MORNING, "2024年3月"),
        ] {
            assert_eq!(show(164, code, number), shown, "{code}");
        }
    }

    #[test]
    fn a_date_that_depends_on_the_readers_country_is_unambiguous() {
        assert_eq!(show(14, "mm-dd-yy", MORNING), "2024-03-01");
        assert_eq!(show(22, "m/d/yy h:mm", MORNING), "2024-03-01 09:30");
        assert_eq!(show(31, "General", 45_352.0), "2024-03-01");
        assert_eq!(show(32, "General", 0.75), "18:00:00");
        assert_eq!(show(164, "[$-411]ggge\"年\"m\"月\"d\"日\"", 45_352.0), "2024-03-01");
        assert_eq!(show(164, "[$-404]e/m/d", MORNING), "2024-03-01 09:30:00");
    }

    #[test]
    fn a_value_that_its_format_cannot_show_is_not_lost() {
        assert_eq!(show(164, ";;;", 42.0), "42");
        assert_eq!(show(14, "mm-dd-yy", -3.0), "-3");
        assert_eq!(show(14, "mm-dd-yy", 20_240_301.0), "20240301");
    }
}
