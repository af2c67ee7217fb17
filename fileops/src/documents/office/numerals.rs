//! Writes the number of a list item in one of Word's number formats.

const ROMAN: [(usize, &str); 13] = [
    (1000, "M"),
    (900, "CM"),
    (500, "D"),
    (400, "CD"),
    (100, "C"),
    (90, "XC"),
    (50, "L"),
    (40, "XL"),
    (10, "X"),
    (9, "IX"),
    (5, "V"),
    (4, "IV"),
    (1, "I"),
];

/// The numeral. A format that is not known here, or a number outside its range, gives plain digits.
pub(super) fn numeral(number: usize, format: &str) -> String {
    match (format, number) {
        ("none" | "bullet", _) => String::new(),
        ("decimalZero", _) => format!("{number:02}"),
        ("upperLetter", 1..=780) => letters(number),
        ("lowerLetter", 1..=780) => letters(number).to_lowercase(),
        ("upperRoman", 1..=3999) => roman(number),
        ("lowerRoman", 1..=3999) => roman(number).to_lowercase(),
        ("ordinal", _) => ordinal(number),
        ("decimalEnclosedCircle" | "decimalEnclosedCircleChinese", 1..=20) => {
            ('①'..).skip(number - 1).take(1).collect()
        }
        ("chineseCounting" | "chineseCountingThousand" | "japaneseCounting" | "taiwaneseCountingThousand", 1..=99) => {
            chinese(number)
        }
        _ => number.to_string(),
    }
}

/// Word counts A to Z, and then AA, BB, CC.
fn letters(number: usize) -> String {
    let letter = char::from(b'A' + ((number - 1) % 26) as u8);
    letter.to_string().repeat(number.div_ceil(26))
}

fn roman(mut number: usize) -> String {
    let mut numeral = String::new();
    for (value, symbol) in ROMAN {
        numeral.push_str(&symbol.repeat(number / value));
        number %= value;
    }
    numeral
}

fn ordinal(number: usize) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

fn chinese(number: usize) -> String {
    const DIGITS: [&str; 10] = ["", "一", "二", "三", "四", "五", "六", "七", "八", "九"];
    let units = DIGITS[number % 10];
    match number / 10 {
        0 => units.to_owned(),
        1 => format!("十{units}"),
        tens => format!("{}十{units}", DIGITS[tens]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numerals_are_as_word_writes_them() {
        for (number, format, written) in [
            (28, "lowerLetter", "bb"),
            (26, "upperLetter", "Z"),
            (1994, "upperRoman", "MCMXCIV"),
            (112, "ordinal", "112th"),
            (3, "decimalEnclosedCircle", "③"),
            (21, "chineseCounting", "二十一"),
            (0, "lowerRoman", "0"),
            (7, "hebrew1", "7"),
        ] {
            assert_eq!(numeral(number, format), written);
        }
    }
}
