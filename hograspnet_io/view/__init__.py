"""Pictures, recordings and meshes of a take.

take = view.Take(hgn.open("store"))
view.save(take, "sheet.png")
"""

from hograspnet_io.view.files import save
from hograspnet_io.view.sheets import sheet
from hograspnet_io.view.take import Take
from hograspnet_io.view.viewer import show

__all__ = ["Take", "save", "sheet", "show"]
