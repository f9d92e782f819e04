"""What a demand costs a month, on each entrant and on a hosted API.

supply  finds what one copy serves
bills   turns that into whole copies, and their price
hosted  holds token prices against those
terms   checks a demand, a currency, hosted prices and a title, and gives them to a run
"""
