//! Draws the README's chart from the table of ratios in the manual, so that each figure is written once.

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::folders;

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/speed.svg";
/// In the order of the table's ratio columns.
const SERIES: [(&str, &str); 3] = [("local", "#0072b2"), ("SSH", "#e69f00"), ("Docker", "#009e73")];
// The chart's measures, in pixels.
const WIDTH: f64 = 760.0;
const LEFT: f64 = 220.0;
const TOP: f64 = 56.0;
const BAR: f64 = 10.0;
const ROW: f64 = 38.0;
/// The scale runs from 1 to this power of ten.
const DECADES: i32 = 4;
const DECADE: f64 = 120.0;

struct Row<'a> {
    name: &'a str,
    /// Each backend's ratio, as the table writes it and as a number.
    ratios: Vec<(&'a str, f64)>,
}

pub(crate) fn run() -> Result<ExitCode> {
    std::fs::write(folders::root().join(CHART), draw()?).context(CHART)?;
    Ok(ExitCode::SUCCESS)
}

fn row(line: &str) -> Option<Row<'_>> {
    let mut cells = line.strip_prefix('|')?.split('|').map(|cell| cell.trim_matches([' ', '`', '*']));
    let name = cells.next()?;
    let ratio = |cell: &str| cell.strip_suffix('x')?.replace(',', "").parse().ok();
    let ratios: Vec<_> = cells.filter_map(|cell| Some((cell, ratio(cell)?))).collect();
    (ratios.len() == SERIES.len()).then_some(Row { name, ratios })
}

fn draw() -> Result<String> {
    let page = std::fs::read_to_string(folders::root().join(PAGE)).context(PAGE)?;
    let rows: Vec<_> = page.lines().filter_map(row).collect();
    ensure!(!rows.is_empty(), "{PAGE} has no table with a ratio for each of {} backends", SERIES.len());
    let bottom = TOP + ROW * rows.len() as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='22' font-size='15' font-weight='bold'>Times as fast as Hermes 0.19.0 (log scale)</text>\n",
        bottom + 24.0
    );
    for (index, (name, colour)) in SERIES.iter().enumerate() {
        let x = LEFT + 80.0 * index as f64;
        writeln!(svg, "<rect x='{x}' y='34' width='10' height='10' fill='{colour}'/>")?;
        writeln!(svg, "<text x='{}' y='43'>{name}</text>", x + 14.0)?;
    }
    for power in 0..=DECADES {
        let x = LEFT + DECADE * f64::from(power);
        writeln!(svg, "<path d='M{x} {}V{bottom}' stroke='#ddd'/>", TOP - 4.0)?;
        writeln!(svg, "<text x='{x}' y='{}' text-anchor='middle'>{}x</text>", bottom + 14.0, 10f64.powi(power))?;
    }
    for (index, Row { name, ratios }) in rows.iter().enumerate() {
        let top = TOP + ROW * index as f64;
        writeln!(svg, "<text x='{}' y='{}' text-anchor='end'>{name}</text>", LEFT - 8.0, top + 19.0)?;
        for (index, ((label, ratio), (_, colour))) in ratios.iter().zip(SERIES).enumerate() {
            let y = top + BAR * index as f64;
            let length = (DECADE * ratio.log10()).max(1.0).round();
            writeln!(svg, "<rect x='{LEFT}' y='{y}' width='{length}' height='{}' fill='{colour}'/>", BAR - 1.0)?;
            writeln!(svg, "<text x='{}' y='{}' font-size='10'>{label}</text>", LEFT + length + 4.0, y + 8.0)?;
        }
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chart_shows_the_figures_of_the_manual() {
        let committed = std::fs::read_to_string(folders::root().join(CHART)).unwrap();
        assert!(committed == draw().unwrap(), "run `cargo xtask chart`");
    }
}
