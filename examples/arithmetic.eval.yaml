# Puts the arithmetic records to calculator.py. Each reply is graded by its record's own grader.
cases: records
filter: {domain: math.arithmetic}
target: calculator:answer
