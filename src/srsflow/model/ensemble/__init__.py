"""The pooled classifier: a stack of SWIF(r), a logistic regression, boosted trees and a kernel regression."""
