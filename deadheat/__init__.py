"""Race LLM serving engines: which is cheaper at your latency target, and how sure is that?

__init__.pyi lists the whole public API. Names load on first use, so that the command line starts at once.
Inside, a room uses only those that follow it:

cli          is the command line, and `api` the same from Python
progress     puts a race into words as it goes, for both
tuning, conformance, cluster and drafting  search for settings, test an adapter, race on Ray and draft a plan
race         runs rounds, launches and steps within a budget
prepare      turns a plan into entrants and traffic, and checks them
questions    make the accuracy tasks
plugins      find and load adapters
plan         reads and checks the plan
reports, engines and loadgen  judge a run, start the engines and send the load. Each lists its own rooms
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
