# Loads R packages, and all that they say that they import. See modules.py.
say <- function(...) {
    words <- gsub("[[:space:]]+", " ", c(...))
    cat(paste(words, collapse = "\t"), "\n", sep = "", file = Sys.getenv("RESULTS"), append = TRUE)
}

load <- function(name) {
    suppressPackageStartupMessages(library(name, character.only = TRUE))
    # `library` leaves out what a package only calls as `other::name`.
    imports <- names(readRDS(system.file("Meta", "package.rds", package = name))$Imports)
    for (other in imports) loadNamespace(other)
    say("loaded")
}

for (line in readLines(Sys.getenv("MODULES"))) {
    say("begin")
    tryCatch(load(sub("\t.*", "", line)), error = function(error) {
        say("failed", conditionMessage(error), if (is.character(error$package)) error$package)
    })
}
say("end")
