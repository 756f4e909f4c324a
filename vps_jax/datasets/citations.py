"""The papers that introduced the data sets, as BibTeX."""

CITYSCAPES = """\
@inproceedings{cordts2016cityscapes,
  title = {The {Cityscapes} Dataset for Semantic Urban Scene Understanding},
  author = {Marius Cordts and Mohamed Omran and Sebastian Ramos and Timo Rehfeld and
    Markus Enzweiler and Rodrigo Benenson and Uwe Franke and Stefan Roth and Bernt Schiele},
  booktitle = {CVPR},
  year = {2016}
}
"""
CITYSCAPES_VPS = """\
@inproceedings{kim2020vps,
  title = {Video Panoptic Segmentation},
  author = {Dahun Kim and Sanghyun Woo and Joon-Young Lee and In So Kweon},
  booktitle = {CVPR},
  year = {2020}
}
"""
VIP_DEEPLAB = """\
@inproceedings{qiao2021vip,
  title = {{ViP-DeepLab}: Learning Visual Perception with Depth-aware Video Panoptic Segmentation},
  author = {Siyuan Qiao and Yukun Zhu and Hartwig Adam and Alan Yuille and Liang-Chieh Chen},
  booktitle = {CVPR},
  year = {2021}
}
"""
STEP = """\
@article{weber2021step,
  title = {{STEP}: Segmenting and Tracking Every Pixel},
  author = {Mark Weber and Jun Xie and Maxwell Collins and Yukun Zhu and Paul Voigtlaender and
    Hartwig Adam and Bradley Green and Andreas Geiger and Bastian Leibe and Daniel Cremers and
    Aljosa Osep and Laura Leal-Taixe and Liang-Chieh Chen},
  journal = {arXiv:2102.11859},
  year = {2021}
}
"""
VIPSEG = """\
@inproceedings{miao2022large,
  title = {Large-scale Video Panoptic Segmentation in the Wild: A Benchmark},
  author = {Jiaxu Miao and Xiaohan Wang and Yu Wu and Wei Li and Xu Zhang and Yunchao Wei and
    Yi Yang},
  booktitle = {CVPR},
  year = {2022}
}
"""
COCO_PANOPTIC = """\
@article{lin2014coco,
  title = {Microsoft {COCO}: Common Objects in Context},
  author = {Tsung-Yi Lin and Michael Maire and Serge J. Belongie and Lubomir D. Bourdev and
    Ross B. Girshick and James Hays and Pietro Perona and Deva Ramanan and Piotr Dollár and
    C. Lawrence Zitnick},
  journal = {arXiv:1405.0312},
  year = {2014}
}
@inproceedings{kirillov2019panoptic,
  title = {Panoptic Segmentation},
  author = {Alexander Kirillov and Kaiming He and Ross Girshick and Carsten Rother and
    Piotr Dollár},
  booktitle = {CVPR},
  year = {2019}
}
"""
WAYMO = """\
@article{mei2022waymo,
  title = {{Waymo Open Dataset}: Panoramic Video Panoptic Segmentation},
  author = {Jieru Mei and Alex Zihao Zhu and Xinchen Yan and Hang Yan and Siyuan Qiao and
    Yukun Zhu and Liang-Chieh Chen and Henrik Kretzschmar and Dragomir Anguelov},
  journal = {arXiv:2206.07704},
  year = {2022}
}
"""

MOTS = """@inproceedings{voigtlaender2019mots,
  title={{MOTS}: Multi-Object Tracking and Segmentation},
  author={Voigtlaender, Paul and Krause, Michael and Osep, Aljosa and Luiten, Jonathon and
    Sekar, Berin Balachandar Gnana and Geiger, Andreas and Leibe, Bastian},
  booktitle={CVPR},
  year={2019}
}"""
