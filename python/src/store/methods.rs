//! The calls on an open store.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use pyo3::prelude::*;
use scenelog::{
    CommitOptions, DictForm, EditBuffer, Entries, Error, Message, Receipt, Series, TableOptions,
};

use super::columns::{self, Source, Table, named_columns};
use super::handle::Store;
use super::iterators::{Follower, Stream};
use super::mcap;
use super::wait::{streaming, without_gil};
use crate::errors::OrRaise;
use crate::input::arguments::{Moment, Retention, Time};
use crate::input::message_stream::MessageStream;
use crate::input::reader::{Reader, read};
use crate::input::sample;
use crate::output::{Output, Style, Styled, ToPython, dict_form, list};
use crate::tensor::arrays_module;

/// The start and the end of a part of history.
type Ends = (Option<Moment>, Option<Moment>);

fn message(receipt: Option<Receipt>) -> Option<Message> {
    receipt.map(|receipt| receipt.message)
}

fn options(description: Option<&str>, timestamp: Option<f64>) -> CommitOptions {
    let options = description.into_iter().fold(CommitOptions::new(), CommitOptions::description);
    timestamp.into_iter().fold(options, CommitOptions::timestamp)
}

#[pymethods]
impl Store {
    #[staticmethod]
    fn absolute_path(path: PathBuf) -> PyResult<OsString> {
        scenelog::Store::absolute_path(&path).map(PathBuf::into_os_string).or_raise()
    }

    fn session_id(&self, py: Python<'_>) -> PyResult<String> {
        self.on_session_briefly(py, |session| Ok(session.id().into()))
    }

    fn graph<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_session_briefly(py, |session| Ok(session.graph()))?.to_python(py)
    }

    fn edit(&self, ops: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, reader) = (ops.py(), Reader { edits: Some(&self.originals), ..self.reader() });
        let ops = reader.read_operations(ops);
        ops.and_then(|ops| self.on_session_briefly(py, |session| session.edit_batch(ops)))
            .inspect_err(|_| drop(self.originals.take()))
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        self.originals.take();
        self.on_session_briefly(py, |session| {
            session.cancel();
            Ok(())
        })
    }

    fn pending_count(&self, py: Python<'_>) -> PyResult<usize> {
        self.on_session_briefly(py, |session| Ok(session.pending().len()))
    }

    fn edits<'py>(&self, py: Python<'py>) -> Output<'py> {
        let edits = self.on_session(py, |session| {
            let mut edits = EditBuffer::default();
            edits.ops = session.pending().to_vec();
            edits.start_graph = (!edits.is_empty()).then(|| session.store().snapshot().graph);
            Ok(edits)
        });
        edits?.to_python(py)
    }

    fn commit<'py>(
        &self,
        py: Python<'py>,
        description: Option<&str>,
        timestamp: Option<f64>,
        wait: bool,
    ) -> Output<'py> {
        let (originals, options) = (self.originals.take(), options(description, timestamp));
        let message = message(self.on_session(py, |session| match wait {
            true => session.commit_with_options(options),
            false => session.commit_deferred(options).map(|()| None),
        })?);
        message.as_ref().map(|message| Styled(message, Style::Reusing(&originals))).to_python(py)
    }

    /// Whether deferred commits have become durable since the last call, and their messages if
    /// those are `wanted`.
    fn take_committed<'py>(
        &self,
        py: Python<'py>,
        wanted: bool,
    ) -> PyResult<(bool, Bound<'py, PyAny>)> {
        let receipts = self.take_receipts()?;
        let messages = receipts.iter().filter(|_| wanted).map(|receipt| &receipt.message);
        Ok((!receipts.is_empty(), list(py, messages)?))
    }

    fn mark<'py>(
        &self,
        py: Python<'py>,
        label: &str,
        timestamp: Option<f64>,
        wait: bool,
    ) -> Output<'py> {
        let options = options(None, timestamp);
        let receipt = self.on_session(py, |session| match wait {
            true => session.mark(label, options).map(Some),
            false => session.mark_deferred(label, options).map(|()| None),
        });
        message(receipt?).to_python(py)
    }

    /// A deferred sample's receipt is kept for `take_committed` only if it `is_heard`.
    fn log<'py>(
        &self,
        key: &str,
        properties: &Bound<'py, PyAny>,
        timestamp: Option<f64>,
        wait: bool,
        is_heard: bool,
    ) -> Output<'py> {
        let (py, logger) = (properties.py(), self.logger()?);
        let (properties, options) =
            (sample::read(properties, &self.arrays)?, options(None, timestamp));
        if wait {
            return without_gil(py, || logger.log(key, properties, options))?.message.to_python(py);
        }
        let log = || logger.log_deferred(key, properties, options, is_heard);
        // Taking the GIL back from a busy thread would cost far more than the call.
        if logger.may_wait() { without_gil(py, log) } else { log().or_raise() }?;
        self.pass_on_warnings(py)?;
        Ok(py.None().into_bound(py))
    }

    fn marks<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_history(py, scenelog::Store::marks)?.to_python(py)
    }

    fn begin_episode(
        &self,
        properties: &Bound<'_, PyAny>,
        timestamp: Option<f64>,
    ) -> PyResult<String> {
        let (logger, read) = (self.logger()?, sample::read_labels(properties)?);
        without_gil(properties.py(), || logger.begin_episode(read, options(None, timestamp)))
    }

    fn end_episode(
        &self,
        py: Python<'_>,
        id: &str,
        is_complete: bool,
        timestamp: Option<f64>,
    ) -> PyResult<()> {
        let logger = self.logger()?;
        without_gil(py, || logger.end_episode(id, is_complete, options(None, timestamp)))
    }

    fn label_episode(&self, id: &str, properties: &Bound<'_, PyAny>) -> PyResult<()> {
        let (logger, read) = (self.logger()?, sample::read_labels(properties)?);
        without_gil(properties.py(), || logger.label_episode(id, read, CommitOptions::new()))
    }

    fn discard_episode(&self, py: Python<'_>, id: &str, discards: bool) -> PyResult<()> {
        let logger = self.logger()?;
        without_gil(py, || logger.discard_episode(id, discards, CommitOptions::new()))
    }

    fn episodes<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_history(py, scenelog::Store::episodes)?.to_python(py)
    }

    fn episode<'py>(&self, py: Python<'py>, id: String) -> Output<'py> {
        self.on_history(py, move |store| store.find_episode(&id))?.to_python(py)
    }

    fn copy_episodes(&self, py: Python<'_>, path: PathBuf, ids: Vec<String>) -> PyResult<u64> {
        self.check_open()?;
        self.on_store(py, |store| store.copy_episodes(path, ids))
    }

    /// Returns the commit of any pending edits, and the undo. The caller has to send both.
    fn undo<'py>(&self, py: Python<'py>, timestamp: Option<f64>) -> Output<'py> {
        self.originals.take();
        let receipts =
            self.on_session(py, |session| session.commit_and_undo(options(None, timestamp)))?;
        Vec::from(receipts.map(message)).to_python(py)
    }

    fn redo<'py>(&self, py: Python<'py>, timestamp: Option<f64>) -> Output<'py> {
        let options = options(None, timestamp);
        message(self.on_session(py, |session| session.redo_with_options(options))?).to_python(py)
    }

    fn can_undo(&self, py: Python<'_>) -> PyResult<bool> {
        self.on_session(py, |session| session.can_undo())
    }

    fn can_redo(&self, py: Python<'_>) -> PyResult<bool> {
        self.on_session(py, |session| session.can_redo())
    }

    fn outbox<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.check_open()?;
        self.on_session(py, |session| session.outbox())?.to_python(py)
    }

    fn outbox_count(&self, py: Python<'_>) -> PyResult<usize> {
        self.on_session(py, |session| session.outbox_len())
    }

    fn state<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.check_open()?;
        self.on_session(py, |session| session.state())?.to_python(py)
    }

    fn state_dict<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.check_open()?;
        dict_form(py, &self.on_session(py, |session| Ok(session.state()?.to_value()))?)
    }

    fn ack(&self, py: Python<'_>, message_id: &str) -> PyResult<bool> {
        self.on_store(py, |store| store.ack(message_id))
    }

    fn ack_all(&self, have: &Bound<'_, PyAny>) -> PyResult<u64> {
        let (py, have) = (have.py(), read(have)?);
        self.on_store(py, |store| store.ack_all(&have))
    }

    fn append_batch<'py>(&self, messages: &Bound<'py, PyAny>) -> Output<'py> {
        let (py, reader) = (messages.py(), self.reader());
        let messages = messages.try_iter()?.map(|message| reader.read_message(&message?));
        let messages = messages.collect::<PyResult<Vec<_>>>()?;
        self.on_store(py, |store| store.append_batch(messages))?.to_python(py)
    }

    fn append_stream<'py>(&self, messages: &Bound<'py, PyAny>) -> Output<'py> {
        let (py, mut source) = (messages.py(), MessageStream::new(messages, self.reader())?);
        let messages = source.by_ref().map(Ok);
        let appended = self.on_store(py, |store| streaming(|| store.append_stream(messages)))?;
        source.finish()?;
        appended.to_python(py)
    }

    fn append_deferred(&self, message: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, message) = (message.py(), self.reader().read_message(message)?);
        self.on_store(py, |store| store.append_deferred(message))
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.on_store(py, scenelog::Store::flush)
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<()> {
        self.on_store(py, scenelog::Store::checkpoint)
    }

    /// Returns how many pending edits were not stored.
    fn close(&self, py: Python<'_>) -> PyResult<usize> {
        if self.forked() {
            return Ok(0);
        }
        self.closed.store(true, Ordering::Relaxed);
        self.on_store(py, scenelog::Store::close)?;
        self.pending_count(py)
    }

    fn init_from_server<'py>(
        &self,
        snapshot: &Bound<'py, PyAny>,
        journal: &Bound<'py, PyAny>,
    ) -> Output<'py> {
        let (py, reader) = (snapshot.py(), self.reader());
        let (snapshot, journal) = (reader.read(snapshot)?, reader.read_each(journal)?);
        self.on_store(py, |store| store.init_from_server(snapshot, journal))?.to_python(py)
    }

    fn prune<'py>(&self, py: Python<'py>, retention: Retention) -> Output<'py> {
        self.on_store(py, |store| store.prune(retention.into()))?.to_python(py)
    }

    fn backup(&self, py: Python<'_>, path: PathBuf) -> PyResult<u64> {
        self.on_store(py, |store| store.backup(path))
    }

    fn forget_remote(&self, py: Python<'_>) -> PyResult<bool> {
        self.on_store(py, scenelog::Store::forget_remote)
    }

    fn take_warnings(&self) -> Vec<String> {
        self.store().map(scenelog::Store::take_warnings).unwrap_or_default()
    }

    /// A closed store could still give its recent entries, but then small tests would pass where
    /// real runs fail.
    pub fn check_open(&self) -> PyResult<()> {
        if self.closed.load(Ordering::Relaxed) { Err(Error::Closed).or_raise() } else { Ok(()) }
    }

    fn position(&self, py: Python<'_>) -> PyResult<u64> {
        self.on_store(py, |store| Ok(store.position()))
    }

    fn have<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_store(py, |store| Ok(store.have()))?.to_python(py)
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_store(py, |store| Ok(store.snapshot()))?.to_python(py)
    }

    fn base<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_history(py, scenelog::Store::base)?.to_python(py)
    }

    fn info<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_store(py, |store| Ok(store.info()))?.to_python(py)
    }

    fn durable_info<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_store(py, |store| Ok(store.durable_info()))?.to_python(py)
    }

    fn graph_at<'py>(&self, py: Python<'py>, position: u64) -> Output<'py> {
        self.on_history(py, move |store| store.graph_at(position))?.to_python(py)
    }

    fn position_at_time(&self, py: Python<'_>, time: Time) -> PyResult<u64> {
        self.on_history(py, move |store| store.position_at_time(time))
    }

    fn graph_at_time<'py>(&self, py: Python<'py>, time: Time) -> Output<'py> {
        self.on_history(py, move |store| store.graph_at_time(time))?.to_python(py)
    }

    fn series<'py>(
        &self,
        py: Python<'py>,
        source: Source,
        ends: Ends,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (has_numpy, (key, path, keys)) = (arrays_module(py)?.is_some(), source);
        let (from, to) = (ends.0.map(Into::into), ends.1.map(Into::into));
        let (series, stacked) = self.on_history(py, move |store| {
            let series = keys.iter().fold(store.series_between(key, path, from, to)?, Series::at);
            let stacked = if has_numpy { series.stack()? } else { None };
            Ok((series, stacked))
        })?;
        columns::series(py, series, stacked)
    }

    fn table(
        &self,
        py: Python<'_>,
        columns: Vec<(String, Source)>,
        ends: Ends,
        rate: Option<f64>,
        on: Option<String>,
        max_age: Option<f64>,
    ) -> PyResult<Table> {
        let columns = named_columns(columns);
        let options = TableOptions::new().between(ends.0.map(Into::into), ends.1.map(Into::into));
        let options = rate.into_iter().fold(options, TableOptions::rate);
        let options = on.into_iter().fold(options, TableOptions::on);
        let options = max_age.into_iter().fold(options, TableOptions::max_age);
        self.on_history(py, move |store| store.table(&columns, options)).map(Table)
    }

    fn tracks<'py>(&self, py: Python<'py>) -> Output<'py> {
        self.on_history(py, |store| Ok(store.tracks()))?.to_python(py)
    }

    /// The fields of a `Clipped`, and any warning.
    fn clip(
        &self,
        py: Python<'_>,
        path: PathBuf,
        ends: Ends,
    ) -> PyResult<(u64, u64, Option<String>)> {
        self.check_open()?;
        let (from, to) = (ends.0.map(Into::into), ends.1.map(Into::into));
        let clipped = self.on_store(py, |store| store.clip_between(path, from, to))?;
        Ok((clipped.entries, clipped.lead_in, clipped.warning))
    }

    fn export_mcap<'py>(&self, py: Python<'py>, file: Bound<'py, PyAny>) -> Output<'py> {
        mcap::export(self, file)?.to_python(py)
    }

    fn diff<'py>(&self, py: Python<'py>, start: u64, stop: u64) -> Output<'py> {
        self.on_history(py, move |store| store.diff(start, stop))?.to_python(py)
    }

    fn entries(
        &self,
        py: Python<'_>,
        after: u64,
        last: u64,
        nodes: Option<Vec<String>>,
        paths: Option<Vec<String>>,
    ) -> PyResult<Stream> {
        self.on_history(py, move |store| {
            let entries = store.entries(after.saturating_add(1)..=last);
            let entries = nodes.into_iter().fold(entries, Entries::on_nodes);
            Ok(Stream::new(paths.into_iter().fold(entries, Entries::on_paths)))
        })
    }

    /// The same entries, in the order that they apply.
    fn sorted_entries(&self, py: Python<'_>, after: u64, last: u64) -> PyResult<Stream> {
        self.on_history(py, move |store| {
            let entries = store.entries(after.saturating_add(1)..=last);
            let mut entries = entries.collect::<scenelog::Result<Vec<_>>>()?;
            entries.sort_by(|a, b| a.message.law_order(&b.message));
            Ok(Stream::new(entries.into_iter().map(Ok)))
        })
    }

    fn playback(&self, py: Python<'_>, start: u64) -> PyResult<Stream> {
        self.on_history(py, move |store| store.playback(start).map(Stream::new))
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<bool> {
        self.on_store(py, scenelog::Store::refresh)
    }

    fn follow(&self, py: Python<'_>, start: u64) -> PyResult<Follower> {
        self.check_open()?;
        Ok(Follower(self.on_store(py, |store| store.follow(start))?.into()))
    }

    fn messages_since(&self, have: &Bound<'_, PyAny>) -> PyResult<Stream> {
        let (py, have) = (have.py(), read(have)?);
        self.on_history(py, move |store| store.messages_since(&have).map(Stream::new))
    }
}
