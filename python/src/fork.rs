//! The hooks that Python runs around a fork, all on the forking thread.

use std::cell::Cell;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use scenelog::ForkGuard;

thread_local! {
    static GUARD: Cell<Option<ForkGuard>> = const { Cell::new(None) };
}

/// Keeps the GIL, so that no other thread can take it and then wait for a file.
#[pyfunction]
fn before() {
    GUARD.set(Some(ForkGuard::acquire()));
}

#[pyfunction]
fn after_in_parent() {
    GUARD.take();
}

#[pyfunction]
fn after_in_child() {
    GUARD.take().into_iter().for_each(ForkGuard::close_inherited_files);
}

pub fn register_hooks(py: Python<'_>) -> PyResult<()> {
    let hooks = PyDict::new(py);
    hooks.set_item("before", wrap_pyfunction!(before, py)?)?;
    hooks.set_item("after_in_parent", wrap_pyfunction!(after_in_parent, py)?)?;
    hooks.set_item("after_in_child", wrap_pyfunction!(after_in_child, py)?)?;
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks)).map(drop)
}
