"""The papers that the methods cite, under the text that cites each."""

REFERENCES = {
    "Eyben et al., 2010": (
        "Eyben, F., Wöllmer, M. and Schuller, B. (2010). openSMILE: the Munich versatile and fast "
        "open-source audio feature extractor. In Proc. ACM Multimedia, 1459-1462."
    ),
    "Gosztolya and Busa-Fekete, 2021": (
        "Gosztolya, G. and Busa-Fekete, R. (2021). Ensemble Bag-of-Audio-Words representation "
        "improves paralinguistic classification accuracy. IEEE/ACM Transactions on Audio, Speech, "
        "and Language Processing. doi:10.1109/TASLP.2020.3044465."
    ),
    "Jégou et al., 2010": (
        "Jégou, H., Douze, M., Schmid, C. and Pérez, P. (2010). Aggregating local descriptors into "
        "a compact image representation. In Proc. CVPR, 3304-3311."
    ),
    "Pancoast and Akbacak, 2012": (
        "Pancoast, S. and Akbacak, M. (2012). Bag-of-audio-words approach for multimedia event "
        "classification. In Proc. Interspeech, 2105-2108."
    ),
    "Perronnin et al., 2010": (
        "Perronnin, F., Sánchez, J. and Mensink, T. (2010). Improving the Fisher kernel for "
        "large-scale image classification. In Proc. ECCV, 143-156."
    ),
    "Radford et al., 2023": (
        "Radford, A., Kim, J. W., Xu, T., Brockman, G., McLeavey, C. and Sutskever, I. (2023). "
        "Robust speech recognition via large-scale weak supervision. In Proc. ICML, 28492-28518."
    ),
    "Schölkopf et al., 2000": (
        "Schölkopf, B., Smola, A. J., Williamson, R. C. and Bartlett, P. L. (2000). New support "
        "vector algorithms. Neural Computation, 12(5), 1207-1245."
    ),
    "Snyder et al., 2018": (
        "Snyder, D., Garcia-Romero, D., Sell, G., Povey, D. and Khudanpur, S. (2018). X-vectors: "
        "robust DNN embeddings for speaker recognition. In Proc. ICASSP, 5329-5333."
    ),
}


def cited_in(text: str) -> list[str]:
    return [reference for citation, reference in REFERENCES.items() if citation in text]
