"""Does LTypeRegressor learn the right function from wrong rows, and find them?"""
