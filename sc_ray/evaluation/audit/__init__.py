"""Can a judge that scores recordings replace a rater?"""
