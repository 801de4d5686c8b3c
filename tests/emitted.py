"""A backend's files, for tests that read no IR. Printing the stages is most of a `lower`."""

from unittest import mock

import samebits as sb
from samebits.runtime import dump


def emitted(subject, target, *arguments, **options):
    """`subject` is a circuit, or a function of the `arguments`."""
    with mock.patch.object(dump, "text_of", return_value=""):
        if isinstance(subject, sb.Circuit):
            return sb.lower(subject, target, **options).files
        return sb.compile(subject, **options).lower(*arguments, target=target).files
