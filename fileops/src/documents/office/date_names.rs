//! The names of months and days in the language that a number format asks for, as in `[$-407]` or `[$-de-DE]`.
//!
//! The names are those of the GNU C library, so an abbreviation or a grammatical case can differ from Excel's.

use ssfmt::Locale;

/// The low bits of a Windows locale id, which name the language without its country.
const LANGUAGE_BITS: u32 = 0x3FF;

struct Language {
    windows_id: u32,
    /// The name of a locale of the language, such as `de_DE`.
    locale: &'static str,
    months: &'static [&'static str],
    short_months: &'static [&'static str],
    days: &'static [&'static str],
    short_days: &'static [&'static str],
}

/// Lists languages by their Windows id and their locale. Naming each keeps the other locales out of the program.
macro_rules! languages {
    ($($windows_id:literal $locale:ident),* $(,)?) => {
        &[$(Language {
            windows_id: $windows_id,
            locale: stringify!($locale),
            months: pure_rust_locales::$locale::LC_TIME::MON,
            short_months: pure_rust_locales::$locale::LC_TIME::ABMON,
            days: pure_rust_locales::$locale::LC_TIME::DAY,
            short_days: pure_rust_locales::$locale::LC_TIME::ABDAY,
        }),*]
    };
}

const LANGUAGES: &[Language] = languages! {
    0x01 ar_EG, 0x02 bg_BG, 0x03 ca_ES, 0x04 zh_CN, 0x05 cs_CZ, 0x06 da_DK, 0x07 de_DE, 0x08 el_GR, 0x0A es_ES,
    0x0B fi_FI, 0x0C fr_FR, 0x0D he_IL, 0x0E hu_HU, 0x0F is_IS, 0x10 it_IT, 0x11 ja_JP, 0x12 ko_KR, 0x13 nl_NL,
    0x14 nb_NO, 0x15 pl_PL, 0x16 pt_BR, 0x18 ro_RO, 0x19 ru_RU, 0x1A hr_HR, 0x1B sk_SK, 0x1D sv_SE, 0x1E th_TH,
    0x1F tr_TR, 0x21 id_ID, 0x22 uk_UA, 0x24 sl_SI, 0x25 et_EE, 0x26 lv_LV, 0x27 lt_LT, 0x2A vi_VN, 0x39 hi_IN,
    0x3E ms_MY,
};

/// The names for a format code. They are English if it asks for no language, or for one that is not listed.
pub(super) fn for_code(code: &str) -> Locale {
    language_of(code).and_then(Language::names).unwrap_or_default()
}

fn language_of(code: &str) -> Option<&'static Language> {
    let (_, after_opening) = code.split_once("[$-")?;
    let (tag, _) = after_opening.split_once(']')?;
    let first_word = tag.split(['-', ',']).next()?;
    // A tag such as `de` is a hexadecimal number too, so it is tried first.
    let by_tag = LANGUAGES.iter().find(|language| language.locale.split('_').next() == Some(first_word));
    by_tag.or_else(|| {
        let windows_id = u32::from_str_radix(first_word, 16).ok()? & LANGUAGE_BITS;
        LANGUAGES.iter().find(|language| language.windows_id == windows_id)
    })
}

impl Language {
    fn names(&self) -> Option<Locale> {
        Some(Locale {
            month_names_full: self.months.try_into().ok()?,
            month_names_short: self.short_months.try_into().ok()?,
            day_names_full: self.days.try_into().ok()?,
            day_names_short: self.short_days.try_into().ok()?,
            ..Locale::default()
        })
    }
}
