"""The run folder, what it means, and how that is shown. A room uses only those that follow it.

render     shows a summary as a page, a site, terminal text, Markdown or a table
compare    holds one run against another, and merges several
analysis   turns a run folder into its summary
wording    puts the answer into sentences
diagnosis  says why an engine did as it did
sweeps     say what each swept setting does
money      sizes and prices a demand, on each entrant and on a hosted API
prediction fits a timing model of each engine, and estimates other traffic
verdict    says which entrant is cheaper, and how sure that is
accuracy   grades the saved replies
fairness   checks that the race was fair
steps      compute each step's figures from its recording
store      reads and writes the run folder, and has its types
yardsticks say what each kind of work is counted in, and which latencies it has
metrics    has the table of latencies and throughputs, and reads targets
intervals  say how sure a mean or a ratio is
units      has the type of a load, and writes numbers
"""
