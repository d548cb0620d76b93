"""Stage 3: conversion of cells to numbers, categories, missing values and censored values."""
