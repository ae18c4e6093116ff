# moved
from pytest_verdict.analysis.differences import marked_lines as marked_lines
from pytest_verdict.analysis.differences import marked_texts as marked_texts
from pytest_verdict.analysis.explain import caption as caption
from pytest_verdict.analysis.explain import case_title as case_title
from pytest_verdict.analysis.explain import short_question as short_question
