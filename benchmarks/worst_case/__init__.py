"""Does AdversarialPreprocessedRegressor keep the largest error small?"""
