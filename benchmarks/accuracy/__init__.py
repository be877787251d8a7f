"""Accuracy figures: python -m benchmarks.accuracy.NAME"""
