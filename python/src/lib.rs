//! `scenelog._native`: the core's calls, on plain Python values.
//!
//! Records come in as dicts or dataclasses (`input`) and go out as tuples (`output`). The Python
//! modules beside this crate give them names and documentation; `_native.pyi` lists their shapes.

mod errors;
#[cfg(unix)]
mod fork;
mod graph;
mod input;
mod originals;
mod output;
mod recorder;
mod records;
mod store;
mod tensor;
#[cfg(unix)]
mod terminate;

// The binding relies on the GIL, and is not tested without it.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::records::{
        compare_clocks, from_dict, generate_message_id, generate_uuid, increment_clock,
        merge_clocks, plain, to_dict,
    };
    #[pymodule_export]
    use crate::store::columns::Table;
    #[pymodule_export]
    use crate::store::dataset::export_dataset;
    #[pymodule_export]
    use crate::store::iterators::{Follower, Stream};
    #[pymodule_export]
    use crate::store::open::{import_state, open};
    #[pymodule_export]
    use crate::store::sync::{Remote, Syncer};
    #[pymodule_export]
    use crate::store::timeline::Timeline;
    #[pymodule_export]
    use crate::{output::Graph, recorder::Recorder, store::handle::Store, tensor::Tensor};

    #[pyfunction]
    fn is_plain_time(number: u64) -> bool {
        scenelog::Time::looks_like_date(number)
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| scenelog::cli::run(args))
    }

    #[cfg(unix)]
    #[pyfunction]
    fn limit_sigterm_handler(milliseconds: u64) -> std::io::Result<()> {
        crate::terminate::limit_handler(std::time::Duration::from_millis(milliseconds))
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        #[cfg(unix)]
        crate::fork::register_hooks()?;
        let types = scenelog::OpType::ALL.iter().map(|otype| otype.as_str());
        module.add("OPERATION_TYPES", Vec::from_iter(types))?;
        module.add("PAGE_LISTS", scenelog::record::LISTS)?;
        module.add("PAGE_LIST_KEYS", scenelog::record::layout::LIST_KEYS)?;
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
