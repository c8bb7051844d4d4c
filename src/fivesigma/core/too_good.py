"""The note for data that agree with a prediction better than their errors allow."""


def too_good_notes(pvalue: float) -> tuple[str, ...]:
    note = (
        "p is above 0.99: the agreement is better than chance usually allows. Check that the "
        "errors are not too large or correlated, and that the prediction did not use these data."
    )
    return (note,) * (pvalue > 0.99)
