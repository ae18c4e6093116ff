# moved
from pytest_verdict.reports.charts import Earlier as Earlier
from pytest_verdict.reports.charts import earlier_results as earlier_results
