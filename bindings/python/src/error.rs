//! evc's errors as `perf_evc.Error`.

use pyo3::prelude::*;

pyo3::import_exception!(perf_evc._error, Error);

/// The command's options that messages name, and what they are called in Python.
const ARGUMENTS: [(&str, &str); 4] = [
    ("`--shell`", "`shell=True`"),
    ("`--show-output`", "`show_output=True`"),
    ("`--ignore-failure`", "`ignore_failure=True`"),
    ("the command of --prepare", "the command of `prepare`"),
];

/// An error on its way to Python. Making one needs no GIL.
pub(crate) struct Failure {
    error: evc::Error,
    /// In characters.
    span: Option<(usize, usize)>,
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn in_expression(error: evc::Error, expression: &str) -> Self {
        let characters = |bytes: usize| Some(expression.get(..bytes)?.chars().count());
        let span = error.span().and_then(|span| characters(span.start).zip(characters(span.end)));
        Failure { error, span }
    }
}

impl From<evc::Error> for Failure {
    fn from(error: evc::Error) -> Self {
        Failure { error, span: None }
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { error, span }: Failure) -> Self {
        let suggestions: Vec<String> = error.suggestions().map(str::to_owned).collect();
        let in_python = |text: String, (option, argument)| text.replace(option, argument);
        let text = ARGUMENTS.into_iter().fold(error.to_string(), in_python);
        Error::new_err((text, error.kind().as_str(), suggestions, span, error.raw_os_error()))
    }
}

pub(crate) fn rendered<'a>(notes: impl IntoIterator<Item = &'a evc::Diagnostic>) -> Vec<String> {
    notes.into_iter().map(ToString::to_string).collect()
}
