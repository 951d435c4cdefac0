//! `scenelog._native`: the core's calls, on plain Python values.
//!
//! Records come in as dicts or dataclasses and go out as tuples. The Python modules beside this
//! crate give them names and documentation; `_native.pyi` lists their shapes.

mod arrays;
mod copier;
mod errors;
mod excerpts;
mod express;
mod files;
mod follower;
#[cfg(unix)]
mod fork;
mod graph;
mod handle;
mod input;
mod mcap;
mod originals;
mod output;
mod recorder;
mod records;
mod reports;
mod retention;
mod series;
mod source;
mod store;
mod stream;
mod sync;
mod tensor;
mod time;
mod wait;

// The binding relies on the GIL, and is not tested without it.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::excerpts::{clip, series};
    #[pymodule_export]
    use crate::files::{import_state, open};
    #[pymodule_export]
    use crate::mcap::export_mcap;
    #[pymodule_export]
    use crate::recorder::Recorder;
    #[pymodule_export]
    use crate::records::{
        compare_clocks, from_dict, generate_message_id, generate_uuid, increment_clock,
        merge_clocks, plain, to_dict,
    };
    #[pymodule_export]
    use crate::sync::{Remote, Syncer};
    #[pymodule_export]
    use crate::time::{Axis, graph_at_time, is_plain_time, position_at_time};
    #[pymodule_export]
    use crate::{follower::Follower, graph::Graph, handle::Store, stream::Stream, tensor::Tensor};

    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| scenelog::cli::run(args))
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        #[cfg(unix)]
        crate::fork::register_hooks()?;
        let types = scenelog::OpType::ALL.iter().map(|otype| otype.as_str());
        module.add("OPERATION_TYPES", Vec::from_iter(types))?;
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
