//! A store's timeline, for the viewer. A point is a time and a position.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use scenelog::view::{self, Picture, Point};

use super::handle::Store;
use super::wait::without_gil;
use crate::input::arguments::Time;
use crate::output::{Graph, Output, ToPython, list};

type Pair = (f64, u64);
/// An episode's index, state and times, and its properties as readouts.
type Episode = (u64, &'static str, [f64; 2], Vec<[String; 2]>);
/// A picture's format and file, and the range of any depth.
type File = (&'static str, Vec<u8>, Option<[f64; 2]>);

fn point((time, position): Pair) -> Point {
    Point { time, position }
}

fn pair(Point { time, position }: Point) -> Pair {
    (time, position)
}

#[pyclass(frozen, module = "scenelog._native")]
pub struct Timeline(view::Timeline);

#[pymethods]
impl Timeline {
    #[new]
    fn new(py: Python<'_>, store: &Store, earlier: Option<&Self>) -> PyResult<Self> {
        let earlier = earlier.map(|earlier| &earlier.0);
        store.on_store(py, |store| view::Timeline::new(store, earlier)).map(Self)
    }

    fn ends(&self) -> (Pair, Pair) {
        (pair(self.0.start), pair(self.0.end))
    }

    fn positions(&self) -> [u64; 2] {
        self.0.positions()
    }

    fn pauses(&self) -> Vec<[f64; 2]> {
        self.0.pauses()
    }

    fn point_of(&self, py: Python<'_>, position: u64) -> PyResult<Pair> {
        without_gil(py, || self.0.point_of(position)).map(pair)
    }

    fn point_at(&self, py: Python<'_>, time: Time) -> PyResult<Option<Pair>> {
        Ok(without_gil(py, || self.0.point_at(time.into()))?.map(pair))
    }

    fn entry(&self, py: Python<'_>, at: Pair) -> PyResult<Option<Pair>> {
        Ok(without_gil(py, || self.0.entry(point(at)))?.map(pair))
    }

    fn next(&self, py: Python<'_>, at: Pair) -> PyResult<Option<Pair>> {
        Ok(without_gil(py, || self.0.next(point(at)))?.map(pair))
    }

    fn step(&self, py: Python<'_>, at: Pair, count: i32) -> PyResult<Pair> {
        without_gil(py, || self.0.step(point(at), count)).map(pair)
    }

    fn own_time(&self, py: Python<'_>, at: Pair) -> PyResult<Option<f64>> {
        without_gil(py, || self.0.own_time(point(at)))
    }

    fn settled(&self, py: Python<'_>, time: f64) -> PyResult<Pair> {
        without_gil(py, || self.0.settled(time)).map(pair)
    }

    fn last_sample(
        &self,
        py: Python<'_>,
        key: &str,
        path: &str,
        time: f64,
    ) -> PyResult<Option<f64>> {
        without_gil(py, || self.0.last_sample(key, path, time))
    }

    fn scene<'py>(&self, py: Python<'py>, at: Pair) -> Output<'py> {
        without_gil(py, || self.0.scene(point(at)))?.to_python(py)
    }

    fn marks(&self, py: Python<'_>) -> PyResult<Vec<(Pair, String)>> {
        let marks = without_gil(py, || self.0.marks())?;
        Ok(marks.into_iter().map(|(at, label)| (pair(at), label)).collect())
    }

    fn episodes(&self, py: Python<'_>) -> PyResult<Vec<Episode>> {
        let all = without_gil(py, || self.0.episodes())?.into_iter().map(|(episode, times)| {
            let labels =
                episode.properties.iter().map(|(name, it)| [name.into(), view::readout(it)]);
            (episode.index, episode.state.as_str(), times, labels.collect())
        });
        Ok(all.collect())
    }

    /// The times, and then each line, as little-endian floats.
    fn plot<'py>(
        &self,
        py: Python<'py>,
        key: &str,
        path: &str,
        lines: Vec<Vec<String>>,
        edges: Vec<f64>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let plot = without_gil(py, || self.0.plot(key, path, &lines, &edges))?;
        let numbers = plot.times.iter().chain(plot.lines.iter().flatten().flatten());
        Ok(PyBytes::new(py, &Vec::from_iter(numbers.flat_map(|number| number.to_le_bytes()))))
    }

    /// The tracks of the nodes that differ from `before`, and for each whether it is an image, and
    /// whether it is in the scene.
    fn tracks<'py>(
        &self,
        py: Python<'py>,
        before: &Graph,
        graph: &Graph,
    ) -> PyResult<(Bound<'py, PyAny>, Vec<[bool; 2]>)> {
        let all = py.detach(|| view::list_tracks(&self.0, &before.0, &graph.0));
        let flags = all.iter().map(|it| [it.is_image, it.is_in_scene]).collect();
        Ok((list(py, all.iter().map(|it| &it.track))?, flags))
    }

    #[staticmethod]
    fn changed_keys(py: Python<'_>, before: &Graph, after: &Graph) -> Vec<String> {
        py.detach(|| view::changed_keys(&before.0, &after.0))
    }

    #[staticmethod]
    fn has_changed(before: &Graph, after: &Graph, track: Vec<String>) -> bool {
        view::has_changed(&before.0, &after.0, &track)
    }

    #[staticmethod]
    fn readouts(graph: &Graph, tracks: Vec<Vec<String>>) -> Vec<Option<String>> {
        tracks.iter().map(|it| view::value_of(&graph.0, it).as_ref().map(view::readout)).collect()
    }

    #[staticmethod]
    fn picture(py: Python<'_>, graph: &Graph, track: Vec<String>) -> Option<File> {
        let Picture { format, data, range } =
            py.detach(|| Picture::of(&view::value_of(&graph.0, &track)?))?;
        Some((format, data, range))
    }
}
