"""The explorer's own words. The browser fills in their {fields}."""

from ...language import say


def texts() -> dict[str, str]:
    return {
        "title": say("Attention explorer"),
        "sentence": say("Sentence"),
        "show": say("Show"),
        "examples": say("Examples"),
        "waiting": say("Waiting for the kernel. If no cell is running, run this cell again."),
        "views": say("Kind of attention"),
        "layers": say("Layer"),
        "heads": say("Which head"),
        "allHeads": say("all heads"),
        "head": say("head {head}"),
        "queries": say("Queries: point at one, click to keep it, or use the arrow keys"),
        "keys": say("Keys, and the weight that each gets"),
        "keysMean": say("Keys, and the weight that each gets, as the mean of all heads"),
        "matrix": say("A row for each query, a column for each key"),
        "looks": say("“{query}” looks most at: {keys}"),
        "looksNowhere": say("“{query}” gives no key any weight."),
        "masked": say("masked"),
        "eachHead": say("Where “{query}” looks in each head. Choose a head to see the steps."),
        "strongest": say("These are the {shown} strongest of the {count} keys."),
        "onlyWeights": say(
            "Only the weights are known here, so there are no steps to show. The steps need the "
            "queries, keys and values of scaled dot-product attention."
        ),
        "steps": say("Step by step for “{query}”"),
        "allSteps": say("The steps of attention"),
        "stepScores": say("1 Scores"),
        "stepScale": say("2 Scale"),
        "stepMask": say("3 Mask"),
        "stepSoftmax": say("4 Softmax"),
        "stepSum": say("5 Weighted sum"),
        "aboutScores": say(
            "A score is the dot product of the query with one key: multiply their {width} numbers "
            "in pairs, and add up the products."
        ),
        "aboutScale": say(
            "Divide each score by √{width} = {root}, so that wider keys do not make larger scores."
        ),
        "aboutMask": say("The mask hides {hidden} of the {count} keys. Their scores become −∞."),
        "aboutNoMask": say("No key is hidden from this query, so the scores stay as they are."),
        "aboutSoftmax": say(
            "Raise e to the power of each score, and divide by the total. The weights sum to 1."
        ),
        "aboutEmpty": say("Every key is hidden, so all the weights are set to zero."),
        "aboutSum": say(
            "Multiply each value by its weight, and add them up. That is this head's output."
        ),
        "token": say("token"),
        "queryVector": say("the query"),
        "keyVector": say("key vector"),
        "score": say("dot product"),
        "scaled": say("scaled score"),
        "afterMask": say("after the mask"),
        "weight": say("weight"),
        "valueVector": say("value vector"),
        "product": say("weight × value"),
        "total": say("sum"),
        "part": say("numbers {first} to {last} of {width}"),
        "parts": say("Which numbers of the vectors to show"),
    }
