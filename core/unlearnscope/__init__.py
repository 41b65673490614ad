from unlearnscope.released import install

install()
