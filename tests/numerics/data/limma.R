# Writes values.tsv, samples.tsv and limma.tsv: run `Rscript limma.R` in this directory (limma 3.54.1).
library(limma)
set.seed(1)
s <- data.frame(two = rep(c("a", "b"), 6), three = rep(c("a", "b", "c"), each = 4), pair = rep(1:6, each = 2),
                age = round(rnorm(12, 50, 9)), batch = rep(c("x", "y", "z"), 4))
y <- round(matrix(rnorm(480), 40) * exp(rnorm(40, 0, 0.6)) + runif(40, 3, 12), 2)
write.table(t(y), "values.tsv", sep = "\t", row.names = FALSE, col.names = FALSE)
write.table(s, "samples.tsv", sep = "\t", row.names = FALSE, quote = FALSE)
incomplete <- y
incomplete[(row(y) + 3 * col(y)) %% 7 == 0] <- NA
homoscedastic <- y / apply(y, 1, sd)
fit_model <- function(name, values, formula, coefficients = 2, trend = FALSE) {
  fit <- eBayes(lmFit(values, model.matrix(formula, s)), trend = trend)
  table <- topTable(fit, coefficients, Inf, sort.by = "none")
  statistic <- if (length(coefficients) > 1) table$F else table$t
  data.frame(model = name, effect = signif(fit$coefficients[, 2], 10), statistic = signif(statistic, 10),
             p_value = signif(table$P.Value, 10), q_value = signif(table$adj.P.Val, 10))
}
write.table(rbind(
  fit_model("two", y, ~two), fit_model("covariates", y, ~two + age + batch),
  fit_model("paired", y, ~two + factor(pair)), fit_model("three", y, ~three + age, 2:3),
  fit_model("trend", y, ~two, trend = TRUE), fit_model("missing", incomplete, ~two + age),
  fit_model("missing_paired", incomplete, ~two + factor(pair)), fit_model("homoscedastic", homoscedastic, ~two),
  fit_model("homoscedastic_three", homoscedastic, ~three, 2:3)
), "limma.tsv", sep = "\t", row.names = FALSE, quote = FALSE)
