//! The chart: a group of bars for each kind of work, as SVG.

use super::Unit;

pub struct Panel {
    pub title: String,
    pub unit: Unit,
    pub bars: Vec<(String, f64)>,
}

// There is no background, so these are midtones that show on white and on black alike.
const INK: &str = "#737b85";
const OURS: &str = "#2f7fe0";

const WIDTH: usize = 820;
const LABELS: usize = 350;
const LONGEST_BAR: f64 = 380.0;
const LINE: usize = 21;

pub fn draw(panels: &[Panel]) -> String {
    let (mut body, mut y) = (String::new(), 0);
    for Panel { title, unit, bars } in panels {
        let better = if matches!(unit, Unit::PerSecond) { "longer" } else { "shorter" };
        y += LINE;
        body += &format!(
            "<text x='8' y='{y}' font-size='15'><tspan font-weight='bold'>{title}</tspan> \
             ({better} is better)</text>\n"
        );
        y += 4;
        let greatest = bars.iter().map(|(_, figure)| *figure).fold(0.0, f64::max);
        for (name, figure) in bars {
            y += LINE;
            let length = (figure / greatest * LONGEST_BAR).max(1.0) as usize;
            let (colour, weight, opacity) = match name.starts_with("scenelog") {
                true => (OURS, "bold", 1.0),
                false => (INK, "normal", 0.6),
            };
            body += &format!(
                "<g fill='{colour}' font-weight='{weight}'>\
                 <text x='{}' y='{y}' text-anchor='end'>{name}</text>\
                 <rect x='{LABELS}' y='{}' width='{length}' height='15' opacity='{opacity}'/>\
                 <text x='{}' y='{y}'>{}</text></g>\n",
                LABELS - 8,
                y - 12,
                LABELS + length + 6,
                unit.show(*figure),
            );
        }
        y += LINE * 2 / 3;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{y}' \
         viewBox='0 0 {WIDTH} {y}' role='img' font-family='Helvetica, Arial, sans-serif' \
         font-size='13' fill='{INK}'>\n<title>scenelog beside its peers</title>\n{body}</svg>\n"
    )
}
