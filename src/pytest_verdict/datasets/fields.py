# moved
from pytest_verdict.datasets.columns import fields_from as fields_from
from pytest_verdict.datasets.names import ALIASES as ALIASES
from pytest_verdict.datasets.names import columns_line as columns_line
from pytest_verdict.datasets.names import field_named as field_named
from pytest_verdict.datasets.names import fold_name as fold_name
from pytest_verdict.datasets.names import guess_columns as guess_columns
from pytest_verdict.datasets.names import listed as listed
