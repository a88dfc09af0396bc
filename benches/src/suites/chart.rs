//! Time against batch size, as a table and as an SVG chart.

use std::error::Error;

use orprune_harness::option;
use plotters::prelude::*;

use super::grid;
use crate::bench::Bench;
use crate::query::{Shape, Work};
use crate::report::Report;
use crate::table::Layout::Hash;
use crate::timing::Time;

/// In the order of [`grid::measure`].
const SERIES: [(&str, RGBColor); 4] = [
    ("64 partitions, pruning off", RGBColor(213, 94, 0)),
    ("64 partitions, pruning on", RGBColor(0, 114, 178)),
    ("one plain table, pruning off", RGBColor(110, 110, 110)),
    ("64 partitions, rewritten as a join to unnest, pruning off", RGBColor(0, 158, 115)),
];

pub fn run(bench: &mut Bench) {
    let mut report = Report::new("Time against batch size", grid::COLUMNS);
    let table = bench.table(Hash(64));
    let sizes = if bench.quick { &[2, 30, 300][..] } else { &[2, 10, 30, 100, 300, 1000, 2000] };
    let mut measure = |keys| grid::measure(bench, &mut report, Work::new(table, Shape::Or, keys));
    let points: Vec<_> =
        sizes.iter().filter_map(|&keys| Some((keys as f64, measure(keys)?))).collect();
    if points.len() == sizes.len() {
        let folder = if bench.quick { "target" } else { "docs" };
        let path = option("CHART").unwrap_or(format!("{folder}/benchmark.svg"));
        draw(&path, &points).unwrap_or_else(|error| panic!("cannot draw {path}: {error}"));
        eprintln!("drew {path}");
    }
}

/// Capped times are left out.
fn draw(path: &str, points: &[(f64, [Time; 4])]) -> Result<(), Box<dyn Error>> {
    let times = || points.iter().flat_map(|(_, times)| times).map(|time| time.ms);
    let (fastest, slowest) = (times().fold(f64::MAX, f64::min), times().fold(0.0, f64::max));
    let keys = points[0].0..points[points.len() - 1].0 * 1.1;

    let area = SVGBackend::new(path, (760, 440)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("SELECT ... WHERE (k = .. AND v = ..) OR ...", ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d(keys.log_scale(), (fastest / 2.0..slowest * 2.0).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 16))
        .x_desc("keys in the batch")
        .y_desc("milliseconds (lower is better)")
        .x_label_formatter(&|keys| format!("{keys:.0}"))
        .y_label_formatter(&|ms| format!("{}", *ms as f32))
        .draw()?;
    for (i, (name, colour)) in SERIES.into_iter().enumerate() {
        let finished = points.iter().filter(|(_, times)| !times[i].capped);
        let style = colour.filled().stroke_width(2);
        let line = LineSeries::new(finished.map(|(keys, times)| (*keys, times[i].ms)), style);
        let legend = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
        chart.draw_series(line.point_size(3))?.label(name).legend(legend);
    }
    let mut labels = chart.configure_series_labels();
    labels.position(SeriesLabelPosition::UpperLeft);
    labels.label_font(("sans-serif", 16)).draw()?;
    Ok(area.present()?)
}
